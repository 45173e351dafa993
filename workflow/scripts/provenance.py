"""Write the config, seeds, versions and input checksums of the run."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.provenance import write_provenance

    write_provenance(
        checksum_paths=job.get_input_paths("checksums"),
        output_path=job.get_output_path("result"),
        resolved_config=job.params.resolved_config,
        source_hash=job.params.source_hash,
    )
