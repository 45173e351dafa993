"""Average the size scans over their repetitions."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.studies import summarize_size_scans

    summarize_size_scans(
        scan_paths=job.get_input_paths("scans"),
        result_path=job.get_output_path("result"),
    )
