import pytest

from corral.features.learning import commands, likeness, procedures
from tests.support.workdays import HELD_OUT, PROCEDURES, month


def traces_of(sessions):
    return [
        procedures.Trace(
            f"{'yes' if has_it else 'no'}{number}",
            {f"m{number}": text},
            {f"c{number}.{step}": (line, commands.actions_in(line)) for step, line in enumerate(script)},
        )
        for number, (has_it, text, script) in enumerate(sessions)
    ]


def sessions_in(suggestions):
    return [sorted(each.session_id.rstrip("0123456789") for each in found.evidence) for found in suggestions]


@pytest.mark.parametrize("procedure", PROCEDURES)
@pytest.mark.parametrize(("words", "acts"), [(True, True), (True, False), (False, True)])
def test_the_one_procedure_is_found_by_its_words_or_its_commands(procedure, words, acts):
    for seed in range(5):
        traces = traces_of(month(procedure, seed, words=words, commands=acts))
        assert sessions_in(procedures.suggestions(traces, [], 3)) == [["yes"] * 5]


def test_procedures_that_nothing_was_tuned_on_are_found_too_and_nothing_else_is():
    def found(procedure, **evidence):
        return sessions_in(procedures.suggestions(traces_of(month(procedure, 0, **evidence)), [], 3))

    assert [found(each, words=words) for each in HELD_OUT for words in (True, False)] == [[["yes"] * 5]] * 12
    by_words = [sessions for each in HELD_OUT for sessions in found(each, commands=False)]
    assert sorted(by_words) == [["yes"] * count for count in (4, 4, 4, 5, 5)]


def test_everyday_work_suggests_nothing():
    for seed in range(10):
        assert procedures.suggestions(traces_of(month("release", seed, words=False, commands=False)), [], 3) == []


def test_embeddings_join_wordings_that_share_no_word():
    texts = [
        "Bake bread, cool it, slice thinly.",
        "Prepare loaves, rest them, cut up.",
        "Fire dough, wait, carve portions.",
    ]
    chores = [each for each in month("release", 0) if not each[0]]
    traces = traces_of([*((True, text, []) for text in texts), *chores])
    messages = procedures.messages(traces)
    vectors = [
        [1, *(float(place == max(number, 2)) for place in range(len(messages)))] for number in range(len(messages))
    ]
    assert procedures.suggestions(traces, [], 3) == []
    assert sessions_in(procedures.suggestions(traces, likeness.groups(messages, vectors, 3), 3)) == [["yes"] * 3]


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("cd app && FOO='a b' sudo npm run deploy -- --prod 2>&1 | tail -5", ["npm deploy"]),
        (
            "cat > conf/app.ini <<'EOF'\nrm -rf x\nEOF\nsystemctl restart app # it's late",
            ["change app.ini", "systemctl restart"],
        ),
        ("git -C app status; echo 'make all; done'; python3 --version", []),
        ("uv run python -m alembic upgrade head\nbash ./ship.sh 'never closed", ["alembic upgrade", "ship.sh"]),
    ],
)
def test_a_script_is_reduced_to_what_it_does(script, names):
    assert [action.name for action in commands.actions_in(script)] == names
