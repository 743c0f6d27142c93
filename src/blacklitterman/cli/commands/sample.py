"""The ``bl sample`` command."""

from typing import Annotated

import typer

from blacklitterman.cli.console import JsonOption, MandateOption, SpecPath, load_spec, print_output
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import NotesBlock
from blacklitterman.formatting.renderers import render_text


def sample_spec(
    path: SpecPath,
    mandate_name: MandateOption = None,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="The draw count. The default is 8,000.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="returns or views, and covariance. Can be repeated."),
    ] = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="exact or pymc.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The random seed.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Distribute the draws over N processes.")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Distribute the draws over a Dask cluster."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate the uncertainty of each tilt. The options override the spec's [sample] table."""
    from blacklitterman.model.summary import describe_market
    from blacklitterman.parallel.executors import open_executor
    from blacklitterman.runs.serialization import encode_json, serialize_draws
    from blacklitterman.sampling.api import sample
    from blacklitterman.sampling.pymc_builder import pymc_model

    spec = load_spec(path, mandate_name)
    vary_names = vary and [name for entry in vary for name in entry.split(",")]
    overrides = {"draws": draws, "vary": vary_names, "engine": engine, "seed": seed}
    options = spec.settings.sample.to_keywords("view_dof")
    options |= {key: value for key, value in overrides.items() if value is not None}
    portfolio = spec.run()
    if (view_dof := spec.settings.sample.view_dof) is not None:
        if str(options.get("engine")).strip().lower() == "exact":
            raise InputError(
                'engine = "exact" supports only normal view errors. Set engine = "pymc", or '
                "remove view_dof.",
                "sample.view_dof",
            )
        options["model"] = pymc_model(portfolio.posterior, view_dof)
    with open_executor(workers, scheduler) as executor:
        result = sample(portfolio, executor=executor, **options)
    notes = (*portfolio.notes, *spec.notes())
    if as_json:
        print_output(encode_json(serialize_draws(result, notes)))
    else:
        print_output(
            result, describe_market(portfolio.posterior.market), render_text([NotesBlock(notes)])
        )
