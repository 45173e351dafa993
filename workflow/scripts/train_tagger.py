"""Train a tagger; also the script of rule train_rival."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake, snakemake.params.thread_count) as job:
    from unsculpt.stages.tagger import fit_tagger
    from unsculpt.tagger.options import TaggerOptions

    fit_tagger(
        jets_path=job.get_input_path("jets"),
        tagger_path=job.get_output_path("tagger"),
        seed=job.params.seed,
        device=job.params.device,
        options=TaggerOptions.from_mapping(job.params.options),
    )
