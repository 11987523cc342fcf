"""Full-text search, on both databases."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select, text

from corral.domain.errors import NotFound
from corral.domain.events.calls import ContextToolUse
from corral.domain.events.context import Appended, Compacted, Lifted, Pinned
from corral.domain.events.model import AgentMessage
from corral.models import Models, ModelSettings
from corral.search import LogSearch, indexing
from corral.store import passages, sessions, tables
from tests.search.support import Log, exchange

LARGE = "\n".join(f"line {number} of the build went well" for number in range(6000))


async def count(log, table):
    return await log.store.read(log.workspace_id, lambda tx: tx.run(select(func.count()).select_from(table)).scalar())


async def test_the_exact_text_comes_before_its_words(log):
    wanted = ["fact-1001", "src/app/models.py", "KeyError: 'user_id'", "MAX_RETRIES", "is not a function", "a.b(c)"]
    ids = await log.add(*(f"Much else was said here. {'So it went on. ' * 30}{text} ended it." for text in wanted))
    await log.add(
        *("fact 1001 fact 1001", "fact-10011", "fact-2001 1001", "src app models py", "tests/app/models.py src"),
        *("KeyError user id", "max retries, max retries", "function is a not", "a b c"),
    )
    for query, event_id in zip(wanted, ids, strict=True):
        first, *others = await log.find(query)
        assert (first.event_id, first.exact) == (event_id, True) and query in first.passage
        assert others and not any(hit.exact for hit in others)


async def test_prose_finds_the_event_with_its_rare_words(log):
    (wanted,) = await log.add("We decided that invoices are rounded half to even.")
    await log.add(*(f"The build ran the tests and the tests passed, run {number}." for number in range(400)))
    padding = " ".join(f"The build ran the tests, with word{number}." for number in range(60))
    for query in ("How did we decide to round an invoice in the tests?", f"{padding} What about invoice rounding?"):
        assert (await log.ids(query))[0] == wanted


async def test_a_passage_shows_a_match_deep_inside_a_large_result(log):
    call, result = exchange(LARGE.replace("line 4321 of the build went well", "error E0502: cannot borrow `rows`"))
    await log.add(call, result)
    for query in ("E0502", "why could it not borrow the rows"):
        (hit,) = await log.find(query)
        assert (hit.event_id, hit.type) == (result.id, "agent.tool_result")
        assert "error E0502: cannot borrow `rows`" in hit.passage and len(hit.passage) < 400
        assert 0 < result.content[0].text.index("E0502") - hit.offset < 200


async def test_a_passage_shows_what_follows_the_match_wherever_it_falls(log):
    await log.add(*(f"{'so ' * count}fact-1001 is {'very ' * 25}true {'on ' * 400}" for count in range(230, 360, 5)))
    hits = await log.find("fact-1001", limit=100)
    assert len(hits) == 26 and all("very true" in hit.passage for hit in hits)


async def test_a_large_result_does_not_crowd_out_other_events(log):
    (message,) = await log.add("The build is slow.")
    call, result = exchange(LARGE)
    await log.add(call, result)
    assert sorted(await log.ids("build")) == sorted([message, result.id])


@given(st.text("ab-/ \n", min_size=1, max_size=150), st.integers(0, 2500), st.sampled_from(["x", "x ", "x,"]))
def test_a_phrase_is_whole_in_one_passage_wherever_it_falls(phrase, position, filler):
    phrase = f"<{phrase}>"
    whole = (filler * position)[:position] + phrase + filler * 600
    assert any(phrase in piece for _, piece in indexing.pieces(whole))


async def test_case_accents_endings_and_scripts_without_spaces(log):
    cases = {
        "CAFE": "Le cafe\u0301 est fermé",
        "straße": "STRASSE",
        "connections": "it connected",
        "数据库": "无法连接到数据库服务器",
        "为什么缓存失败了": "缓存已满",
        "서버": "서버가 응답하지 않습니다",
        "ОШИБКА": "критическая ошибка",
        "डेटाबेस": "डेटाबेस बंद है",
        "🔥": "all on 🔥🔥",
        "after": "before\0after",
        "f" * 128: f"sha512 {'f' * 128}",
    }
    for query, event_id in zip(cases, await log.add(*cases.values()), strict=True):
        assert await log.ids(query) == [event_id], query


async def test_operators_are_only_text(log):
    queries = [
        'say "hi',
        "NEAR(x y)",
        "cat AND NOT dog",
        "terms:col*",
        "it's & !that | <->",
        "back\\slash'); --",
        "%_z",
    ]
    for query, event_id in zip(queries, await log.add(*queries), strict=True):
        assert (await log.ids(query))[0] == event_id
    for query in ("", "  ", '""', "\0", "\ud800", "*", "-", "'"):
        assert await log.ids(query) == []
    assert await log.ids("cat\0\ud800 " + "word " * 100_000)


@settings(max_examples=20)
@given(st.text(st.characters(codec="utf-8")))
async def test_any_text_can_be_indexed_and_found_by_itself(log, words):
    (event_id,) = await log.add(f"{words} marker")
    await log.find(words)
    assert event_id in await log.ids(f"{words} marker", limit=100)


async def test_what_is_indexed(log):
    said = AgentMessage(content=[{"type": "text", "text": "kiwi"}])
    summary = Compacted(through=None, kept=[], text="kiwi", summary=None, reason="budget")
    own_tool_named_recall = exchange("kiwi", tool="recall", edits=[{"old": "a\nkiwi"}])
    wanted = await log.add("kiwi", said, Pinned(text="kiwi"), summary, *own_tool_named_recall)
    await log.add(Appended(kind="retrieved", text="kiwi"))
    for tool in ("recall", "search_log"):
        call, result = exchange("kiwi", tool=tool, kind=ContextToolUse, query="kiwi")
        await log.add(call)
        await log.find("kiwi")  # The result is indexed apart from its call, as it is in a real search.
        await log.add(result)
    assert sorted(await log.ids("kiwi")) == sorted(wanted)
    assert len(await log.ids("kiwi", limit=2)) == 2


async def test_hidden_events_are_left_out_and_a_hidden_call_takes_its_result_along(log):
    call_id, result_id, message_id = await log.add(*exchange("plum", command="plum"), "plum")
    assert await log.ids("plum", hidden=[call_id]) == [message_id]
    assert await log.ids("plum", hidden=[result_id, message_id], limit=1) == [call_id]


async def test_a_rewind_takes_events_out_until_it_is_undone(log):
    kept, undone = await log.add("plum one", "plum two")
    assert len(await log.ids("plum")) == 2
    rewind = await log.rewind(undone)
    (later,) = await log.add("plum three")
    assert set(await log.ids("plum")) == {kept, later}
    await log.rewind(rewind)
    assert set(await log.ids("plum")) == {kept, undone}


async def test_only_pins_that_still_hold_are_found(log):
    (old,) = await log.add(Pinned(text="the port is 80"))
    (new,) = await log.add(Pinned(text="the port is 443", supersedes=old))
    assert await log.ids("port") == [new]
    await log.add(Lifted(event_id=new))
    assert await log.ids("port") == []
    await log.rewind(new)
    assert await log.ids("port") == [old]


async def test_sessions_and_workspaces_are_kept_apart(log):
    logs = [log, await Log.open(log.store, log.search), await Log.open(log.store, log.search, "wrkspc_two")]
    ids = [await each.add("plum") for each in logs]
    assert [await each.ids("plum") for each in logs * 2] == ids * 2
    with pytest.raises(NotFound):
        await log.search.find("wrkspc_two", log.id, "plum")


async def test_the_index_starts_with_a_search_and_ends_with_its_session(log):
    other = await Log.open(log.store, log.search)
    kept, _ = await other.add("plum"), await log.add("plum pear")
    assert await count(log, tables.passages) == await count(log, tables.search_indexes) == 0
    assert await other.ids("plum") and await log.ids("pear")
    await log.store.write(log.workspace_id, lambda tx: sessions.remove(tx, log.id))
    assert await count(log, tables.passages) == await count(log, tables.search_indexes) == 1
    successor = await Log.open(log.store, log.search)
    await successor.add("plum")
    assert await successor.ids("pear") == [] and await other.ids("plum") == kept

    def check(tx):
        if tx.connection.dialect.name == "sqlite":
            tx.run(text("INSERT INTO passage_terms (passage_terms, rank) VALUES ('integrity-check', 1)"))

    await log.store.write(log.workspace_id, check)


async def test_indexing_goes_in_batches_and_survives_interruption_and_rivals(log, monkeypatch):
    await log.add(*(f"note {number}" for number in range(250)), *exchange(LARGE), "the end")
    sizes, extend = [], passages.extend

    def failing_once(tx, before, after, added):
        sizes.append(len(added))
        if len(sizes) == 7:
            raise RuntimeError
        return extend(tx, before, after, added)

    monkeypatch.setattr(passages, "extend", failing_once)
    with pytest.raises(RuntimeError):
        await log.find("end")
    index = await log.store.read(log.workspace_id, lambda tx: passages.index_of(tx, log.id))
    assert index.into_next, "it stopped inside the large result"
    servers = [LogSearch(log.store, Models(ModelSettings(), {})) for _ in range(3)]
    found = await asyncio.gather(*(server.find(log.workspace_id, log.id, "end") for server in servers))
    assert [[hit.passage for hit in hits] for hits in found] == [["the end"]] * 3
    assert await count(log, tables.passages) == 252 + len(list(indexing.pieces(LARGE)))
    assert max(sizes) == indexing.PASSAGES_IN_A_WRITE
