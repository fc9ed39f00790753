"""`fit`: read the rows, choose the phases, run them, and leave the model holding the result."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kxnn.callbacks import EarlyStopping
from kxnn.callbacks.simplifying import LossByTerms, Simplifying
from kxnn.data.batches import Steps, is_known_to_end
from kxnn.data.frames import is_stream
from kxnn.data.shards import Shards
from kxnn.data.target import Target
from kxnn.explain.advice import advise, warn_of_unused_columns
from kxnn.models.reading import Given, Validation, read_rows
from kxnn.newton.intercept import best_constant
from kxnn.terms.branches import Branch
from kxnn.terms.mains import Main
from kxnn.training.finish import finish
from kxnn.training.job import Job, Record, Schedule
from kxnn.training.loop import Loop
from kxnn.training.objective import Objective
from kxnn.training.phases import Phase
from kxnn.training.stock import needs_backpropagation
from kxnn.utils.threads import one_blas_thread

SOLVED_PATIENCE, SOLVED_CONFIDENCE = 3, 2.0


def fit(
    model: Any,
    given: Given,
    judged: Validation,
    schedule: Schedule,
    callbacks: Sequence[keras.callbacks.Callback],
) -> keras.callbacks.History:
    if schedule.steps_per_epoch and is_stream(given.x) and not is_known_to_end(given.x):
        raise ValueError(
            "fit reads a stream to its end, and repeats it by itself. Pass one that ends, and "
            "leave out steps_per_epoch unless it is a dataset of known length."
        )
    is_first, workers = not model.is_fitted, model.workers
    if is_first and not model.trainable:
        raise ValueError("This model is frozen, but not fitted. Set trainable=False after fit.")
    rng = np.random.default_rng(workers.share(np.random.SeedSequence(model.seed).entropy))
    with closing(Shards()) as shards, one_blas_thread():
        reading, data = read_rows(model, given, judged, shards, rng)
        if is_first:
            intercept = best_constant(reading.target.family, data.rows)
            model.build_for(reading.encoder.schema, reading.target)
            model.network.intercept.assign(intercept)
            model.record = Record()
        if not model.compiled:
            model.compile()
        job = Job(model, model.network, Objective(model), data, schedule, workers, rng)
        phases = _phases(job, callbacks)
        phases += [_walk(job, phases, each) for each in callbacks if isinstance(each, LossByTerms)]
        _prepare_optimizer(model, will_step=not all(each.newton for each in phases))
        _train(job, Loop(job, phases, callbacks), reading.target)
    model.record.weighting = given.weighting()
    if is_first:
        advise(model.fitted(), data.rows, reading.has_outliers)
    elif model.max_terms is None:
        warn_of_unused_columns(model.fitted(), data.rows)
    return model.history


def renew(model: Any, given: Given) -> None:
    """The last steps of a fit, on the present weights."""
    model.check_fitted()
    rng, schedule = (
        np.random.default_rng(model.seed),
        Schedule(None, None, 0, True, 0, None, None, 1),
    )
    with closing(Shards()) as shards, one_blas_thread():
        _, data = read_rows(model, given, Validation(0, None, Steps()), shards, rng)
        job = Job(model, model.network, Objective(model), data, schedule, model.workers, rng)
        fitted, model.record.costs = finish(job, None, balances=False)
        model.network.hold(fitted)


def backpropagation_arguments(model: Any) -> list[str]:
    """The names of what was given to the model or to `compile`, and Newton steps cannot honour."""
    compiled = {
        "the optimizer": not model.owns_optimizer,
        "the loss": model.loss is not None,
        "jit_compile": model.jit_choice != "auto",
        "run_eagerly": model.run_eagerly,
        "steps_per_execution": model.steps_per_execution != 1,
    }
    return model.given(model.network_defaults | model.penalty_defaults) + [
        n for n in compiled if compiled[n]
    ]


def recipe(model: Any) -> list[Phase]:
    """The model's phases. Under `max_terms`, the last but one drops the terms that are too many."""
    phases = _with_branches(model.make_phases()) if model.branches else model.make_phases()
    *earlier, last = phases
    if model.max_terms is None:
        return phases
    earlier = earlier or [last]
    limit = Phase("simplify", last.trains, [Simplifying(model.max_terms)], earlier[-1].newton)
    return [*earlier, replace(limit, is_required=True), last]


def _with_branches(phases: list[Phase]) -> list[Phase]:
    """Backpropagation trains the branches with the main effects.

    After Newton steps they get a phase of their own. The terms are then chosen anew, since a column
    may have stood in for a branch, or been lost in the noise that a branch explains.
    """
    *earlier, last = [
        replace(each, trains=[*each.trains, Branch.kind])
        if Main.kind in each.trains and not each.newton
        else each
        for each in phases
    ]
    if not phases[0].newton:
        return [*earlier, last]
    own = Phase(
        "branches",
        [Branch.kind],
        [EarlyStopping()],
        patience=15,
        plateau=6,
        confidence=1.0,
        reasons=["the branches"],
    )
    return [*earlier, own, replace(earlier[0], starts_over=True), *earlier[1:], last]


def _phases(job: Job, callbacks: Sequence[keras.callbacks.Callback]) -> list[Phase]:
    """After Newton steps, the last phase runs only for a reason, and rarely has much to gain."""
    *earlier, last = recipe(job.model)
    if job.network.is_finished:
        return [
            *(replace(p, callbacks=()) for p in earlier),
            replace(last, reasons=["a second fit"]),
        ]
    if not earlier or not earlier[-1].newton:
        return [*earlier, last]
    reasons = backpropagation_arguments(job.model)
    reasons += [name for name in ("batch_size", "steps_per_epoch") if getattr(job.schedule, name)]
    reasons += [type(each).__name__ for each in callbacks if needs_backpropagation(each)]
    last = replace(last, is_solved=True, patience=SOLVED_PATIENCE, confidence=SOLVED_CONFIDENCE)
    return [*earlier, replace(last, reasons=reasons)] if reasons else earlier


def _walk(job: Job, phases: list[Phase], walk: LossByTerms) -> Phase:
    """A last phase, in whose rounds the terms go."""
    newton, kinds = phases[0].newton, list(job.network.groups)
    return Phase("simplify", kinds, [walk, EarlyStopping()], newton, sys.maxsize, is_required=True)


def _prepare_optimizer(model: Any, will_step: bool) -> None:
    """Build the optimizer, or a new one like it if the trainable weights are others now."""
    with model.distribute_strategy.scope():
        known = set(map(id, model.optimizer._trainable_variables))
        if model.optimizer.built and not known >= set(map(id, model.trainable_variables)):
            model.optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
        if will_step and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)


def _train(job: Job, loop: Loop, target: Target) -> None:
    """An error or Ctrl-C leaves the model as its last whole epoch did."""
    model, network = job.model, job.network
    old_target, old_record, old_weights = model.target, model.record, loop.last_whole
    old_progress = network.progress.numpy()
    model.target = target
    model.record = replace(old_record, epochs=[], called={}, prunings=list(old_record.prunings))
    try:
        loop.train()
        # A second fit that gained nothing leaves the model as it was, to the last digit.
        if network.is_finished:
            network.progress.assign(old_progress)
        is_same = (
            network.is_finished and not network.has_moved() and target.shifts == old_target.shifts
        )
        if is_same and all(map(np.array_equal, old_weights, model.get_weights())):
            model.target = old_target
        else:
            fitted, model.record.costs = finish(job, loop.newton)
            network.hold(fitted)
        loop.agree()
    except BaseException:
        model.set_weights(loop.last_whole)
        if not loop.logs:
            model.target, model.record = old_target, old_record
        else:
            network.forget_bands()
        raise
