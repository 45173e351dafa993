"""Score one split with a tagger; also the script of rule score_rival."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.tagger import score_split

    score_split(
        jets_path=job.get_input_path("jets"),
        tagger_path=job.get_input_path("tagger"),
        scores_path=job.get_output_path("scores"),
        score_names=job.params.score_names,
        device=job.params.device,
    )
