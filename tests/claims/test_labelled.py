"""Labels that were picked by what a judge's bound does not see are refused, and random ones not."""

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

ROWS, UNIT = 6000, {"score_range": (0, 1)}
RNG = np.random.default_rng(0)
EASE = RNG.random(ROWS)
NEW, OLD = RNG.random(ROWS) < 0.2 + 0.7 * EASE, RNG.random(ROWS) < 0.55
JUDGES = EASE[:, None] + RNG.normal(0, 0.05, (ROWS, 2))
DRAWN, GROUPS = RNG.random(ROWS) < 0.1, np.arange(ROWS) // 3
BEST = JUDGES[:, 0].reshape(-1, 3).argmax(axis=1)[GROUPS] == np.arange(ROWS) % 3


def shown(scores, rows):
    return np.where(rows, scores, np.nan)


def compared(first, second, **options):
    return pb.compare(shown(NEW, first), shown(OLD, second), judge=JUDGES, **UNIT, **options)


def test_questions_that_both_judges_found_easy_are_refused():
    with pytest.raises(pb.InputError, match="labels-not-random"):
        compared(DRAWN & (EASE > 0.5), DRAWN & (EASE > 0.5))


def test_one_models_labels_must_not_decide_the_others():
    with pytest.raises(pb.InputError, match="labelled-by-result"):
        compared(DRAWN, DRAWN & NEW)
    nested = compared(DRAWN, True)
    assert nested.bound == compared(DRAWN, DRAWN).bound
    assert f"{ROWS - DRAWN.sum():,} labels have none" in " ".join(nested.provenance.notes)


def test_rows_of_unequal_groups_that_are_labelled_for_one_model_each_are_refused():
    with pytest.raises(pb.InputError, match="partly-labelled"):
        compared(DRAWN, np.roll(DRAWN, 1) & ~DRAWN, groups=np.sqrt(500 * np.arange(ROWS)) // 1)


def test_a_subgroup_cuts_equal_groups_into_unequal_ones():
    options = {"judge": EASE, "groups": GROUPS, **UNIT}
    assert pb.audit_scores(shown(NEW, DRAWN), by=GROUPS % 2, **options).claims
    with pytest.raises(pb.InputError, match="partly-labelled"):
        pb.audit_scores(shown(NEW, DRAWN), by=OLD, **options)


@pytest.mark.parametrize("design", [{"groups": "item"}, {"on": "item", "attempts": "mean"}])
def test_the_best_row_of_a_group_or_a_question_is_refused(tmp_path, design):
    def certified(rows):
        table = {"item": GROUPS, "human": shown(NEW, rows), "judge": JUDGES[:, 0]}
        pl.DataFrame(table).write_parquet(path := tmp_path / "a.parquet")
        return pb.certify(path, score_column="human", judge="judge", loss_range=(0, 1), **design)

    with pytest.raises(pb.InputError, match="labels-not-random"):
        certified(BEST & DRAWN[GROUPS])
    assert certified(DRAWN).n == len(set(GROUPS[DRAWN]))


def test_answers_that_nobody_could_label_are_not_passed_over(tmp_path):
    there, worst = np.arange(ROWS) % 80 > 0, {"missing": "worst", **UNIT}
    with pytest.raises(pb.InputError, match="gaps-unlabelled"):
        pb.audit_scores(shown(NEW, DRAWN & there), judge=shown(EASE, there), **worst)
    table = pl.DataFrame({"id": range(ROWS), "human": shown(NEW, DRAWN), "judge": EASE})
    table[1:].write_parquet(new := tmp_path / "new.parquet")
    table.write_parquet(old := tmp_path / "old.parquet")
    with pytest.raises(pb.InputError, match="could not draw those"):
        pb.compare(new, old, score_column="human", judge="judge", **worst)


def test_a_group_counts_as_one_row_with_its_means():
    columns = shown(NEW, DRAWN[GROUPS]), shown(OLD, DRAWN[GROUPS]), JUDGES
    new, old, judges = (one.reshape(-1, 3, *one.shape[1:]).mean(axis=1) for one in columns)
    by_hand = pb.compare(new, old, judge=judges, **UNIT)
    grouped = compared(DRAWN[GROUPS], DRAWN[GROUPS], groups=GROUPS)
    assert (grouped.n, grouped.bound) == (by_hand.n, pytest.approx(by_hand.bound, abs=1e-4))
