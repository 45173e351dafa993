"""Write the checksums of the user's input files."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.provenance import write_checksums

    write_checksums(
        input_paths=job.get_input_paths("files"),
        output_path=job.get_output_path("result"),
    )
