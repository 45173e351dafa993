"""Simulate one shard of jets."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.core.jets import Selection
    from unsculpt.simulate.options import PhysicsOptions
    from unsculpt.stages.samples import simulate_jets

    simulate_jets(
        output_path=job.get_output_path("jets"),
        jet_class=job.params.jet_class,
        jet_count=job.params.jet_count,
        shard_index=job.params.shard_index,
        seed=job.params.seed,
        selection=Selection.from_mapping(job.params.selection),
        physics=PhysicsOptions.from_mapping(job.params.physics),
    )
