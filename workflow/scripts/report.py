"""Write one HTML page."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.reporting import write_report

    write_report(
        result_paths=job.get_input_paths("compared"),
        section_paths=job.get_input_paths("sections"),
        png_paths=job.get_input_paths("figures"),
        provenance_path=job.get_input_path("provenance"),
        output_path=job.get_output_path("page"),
        title=job.params.title,
        planned_figures=job.params.planned_figures,
    )
