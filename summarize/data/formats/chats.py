"""Chat records, as fine-tuning tools save them, seen as a table of sources and summaries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from summarize.data.fields import Want, plain
from summarize.data.table import LISTS, Row, Table, Unusable, unpacked, value_of
from summarize.runtime.logging import log, refuse_or_warn

_ROLE_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "parts", "text", "utterance")
_USERS, _ANSWERERS = {"user", "human"}, {"assistant", "gpt", "model", "bot", "chatbot", "ai"}
_SYSTEMS = {"system", "developer"}
# Fields that each hold one side of a chat, as a text or as a list of turns.
_SIDES = {"prompt": "user", "completion": "assistant", "response": "assistant"}


class Turn(NamedTuple):
    """One message: who wrote it, and its text or its list of parts."""

    role: str
    content: Any


def is_turn(value: Any) -> bool:
    """Whether a value is a chat's message, by a role that chats have."""
    return isinstance(value, Mapping) and _turn(value).role in {"system", *_USERS, *_ANSWERERS}


def transcript(messages: Sequence[Any]) -> str | None:
    """Return a list of turns as one text, with a line for each, or None for any other list."""
    if not all(isinstance(m, Mapping) and _first(m, _ROLE_KEYS) is not None for m in messages):
        return None
    return "\n".join(f"{_first(m, _ROLE_KEYS)}: {_text(_turn(m))}" for m in messages)


def as_pairs(table: Table, wants: Sequence[Want]) -> Table:
    """Return a table of chats with the fields `chq` and `faq` added, and any other unchanged.

    A table with a field for the summary stays unchanged too, since its chats are the sources.
    """
    if table.nameless or wants[-1].candidates(table.fields) or {"chq", "faq"} & set(table.fields):
        return table
    chat = _chat_fields(table)
    sources = wants[0].candidates(table.fields)
    # Beside a field for the source, a prompt may be only an instruction.
    if not chat or (sources and (chat[0] in sources or plain(chat[0]) in _SIDES)):
        return table
    answered = any(one.role != "source" for one in wants)
    log.info(
        f"{table.label} holds chats: the source is the user's "
        + ("turn before the last answer, which is the summary." if answered else "last turn.")
        + " Turns of any other role, such as system, are not read."
    )

    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        is_checked, systems = wants[0].asked or wants[0].role != "source", set[str]()
        for number, row in table.rows(names and [*chat, *(n for n in names if n in table.fields)]):
            try:
                turns = [turn for name in chat for turn in _turns(value_of(row, name), name)]
                pair, earlier = _last_exchange(turns, answered)
            except Unusable as fault:
                yield number, fault
                continue
            assert not isinstance(row, Unusable)
            if not is_checked:
                systems.add(" ".join(str(t.content) for t in turns if t.role in _SYSTEMS))
                if earlier or len(systems - {""}) > 1:
                    is_checked = True
                    _doubt_exchange(table.place(number), chat[0], earlier)
            yield number, {**row, **pair}

    return replace(table, fields=[*table.fields, "chq", "faq"], rows=rows)


def answer(value: Any) -> Any:
    """Return the last turn's text if a value is a list of turns, and any other value unchanged."""
    messages = _list(value)
    return _text(_turn(messages[-1])) if any(map(is_turn, messages)) else value


def question(row: Mapping[str, Any] | Unusable, field: str) -> str:
    """Return the user's turn in a field that holds a prompt, or a chat of one exchange."""
    pair, has_earlier_turns = _last_exchange(_turns(value_of(row, field), field), answered=False)
    if has_earlier_turns:
        raise Unusable(f"the chat in {field!r} has earlier turns, which would not be read")
    return pair["chq"]


def _doubt_exchange(place: str, field: str, has_earlier_turns: bool) -> None:
    """Refuse to take a chat's last exchange for all of it."""
    lost = "earlier turns" if has_earlier_turns else "a system turn unlike the others'"
    refuse_or_warn(
        f"{place}: the chat has {lost}, which would not be read. To summarize whole chats, pass "
        f"--source-field {field}, and name any summaries with --target-field. To read only the "
        "last exchange, pass --source-field chq."
    )


def _chat_fields(table: Table) -> list[str]:
    """Return the one field that holds the turns, or else a prompt's and its completion's."""
    first = [row for _, row in table.first_rows if isinstance(row, Mapping)]
    sides = sorted((f for f in table.fields if plain(f) in _SIDES), key=_is_answer)
    whole = [
        name
        for name in table.fields
        if name not in sides and any(map(is_turn, (t for r in first for t in _list(r.get(name)))))
    ]
    if whole:
        return whole if len(whole) == 1 else []
    return sides if list(map(_is_answer, sides)) in ([False], [False, True]) else []


def _is_answer(field: str) -> bool:
    return _SIDES[plain(field)] == "assistant"


def _list(value: Any) -> Sequence[Any]:
    """Return the items of a list, also of one that a CSV cell holds as JSON."""
    return list(value) if isinstance(value := unpacked(value), LISTS) else []


def _first(message: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((message[key] for key in keys if message.get(key) is not None), None)


def _turn(message: Mapping[str, Any]) -> Turn:
    return Turn(str(_first(message, _ROLE_KEYS)).lower(), _first(message, _TEXT_KEYS))


def _turns(value: Any, field: str) -> list[Turn]:
    messages = _list(value)
    if plain(field) in _SIDES and not any(map(is_turn, messages)):
        return [Turn(_SIDES[plain(field)], value)]
    if not messages or not all(isinstance(message, Mapping) for message in messages):
        raise Unusable(f"the field {field!r} is not a list of turns")
    return list(map(_turn, messages))


def _last_exchange(turns: list[Turn], answered: bool) -> tuple[dict[str, str], bool]:
    """Return the last question (with its answer, if `answered`), and whether turns precede it."""
    turns = [turn for turn in turns if turn.role in _USERS or turn.role in _ANSWERERS]
    last = _ANSWERERS if answered else _USERS
    while turns and turns[-1].role not in last:
        turns.pop()
    if answered and not turns:
        raise Unusable("the chat has no answer")
    pair = {"faq": _text(turns.pop())} if answered else {}
    asked = list(takewhile(lambda turn: turn.role in _USERS, reversed(turns)))
    if not asked:
        raise Unusable("the chat has no turn of the user's" + " before its last answer" * answered)
    return {"chq": "\n\n".join(map(_text, reversed(asked)))} | pair, len(turns) > len(asked)


def _text(turn: Turn) -> str:
    parts = turn.content if isinstance(turn.content, LISTS) else [turn.content]
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise Unusable(f"the {turn.role}'s turn is not all text")
    if not (text := "\n".join(map(str, texts)).strip()):
        raise Unusable(f"the {turn.role}'s turn is blank")
    return text
