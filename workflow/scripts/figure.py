"""Draw one figure."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.figures.options import FigureOptions
    from unsculpt.stages.reporting import write_figure

    write_figure(
        result_paths=job.get_input_paths("results"),
        output_paths=[job.get_output_path("pdf"), job.get_output_path("png")],
        figure_name=job.params.figure,
        options=FigureOptions.from_mapping(job.params.options),
    )
