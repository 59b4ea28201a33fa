"""The names, signatures and exact strings that a change introduces and its tests need. No model could guess them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ast_grep_py import SgNode

from pitbird.tasks_lib.grading.syntax import Definition, Source, docs_of

WORD = re.compile(r"[^\W\d][\w$]*")
PLACEHOLDER = re.compile(r"[$#]?\{[^{}]*\}|%(?:\(\w+\))?[-+#.\d]*[a-zA-Z]|\\[nrt]")
NUMBER = re.compile(r"(?<![\w.])\d[\d_.]*\d")
CONSTANT = re.compile(rf"[^#/*()]{{1,100}}[^=!<>][=:] *({NUMBER.pattern})[,;]?")
IMPLICIT = re.compile(r"__\w+__|constructor|initialize")  # called by the name of its type
MAX_ITEMS, MAX_ITEM_CHARS, SHORTEST_STRING, SHARED_WORDS = 40, 600, 3, 2
HEADING = "The tests may rely on these, as they are written here:"

Change = tuple[Source, Source]  # a file before and after


def needed(code: Sequence[Change], tests: Sequence[Change], strings_alone: bool = False) -> str:
    """A list for the prompt, or nothing."""
    asked = "\n".join(line for change in tests for line in _new_lines(change))
    used, known = set() if strings_alone else _words(asked), _words(*(before.text for before, _ in (*code, *tests)))
    literals = {_content(node.text()) for _, after in tests for node in after.strings()}
    literals = {re.sub(r"\\(\W)", r"\1", text).strip("^$") for text in literals if text in asked}
    items: list[str] = []
    for change in code:
        before, after = change
        found = [*_definitions(change, used), *_strings(change, re.sub(r"\\+(\W)", r"\1", asked), literals)]
        found += () if strings_alone else _constants(change, asked)
        names = _new_names(change, used - known - _words(*items, *found))
        found += [f"the name{'s' * (len(names) > 1)} {', '.join(map(_code, sorted(names)))}"] * bool(names)
        items += [f"- In {_code(after.path)}{' (a new file)' * (not before.text)}: {item}" for item in found]
    return "\n".join([HEADING, *list(dict.fromkeys(items))[:MAX_ITEMS]]) if items else ""


def _words(*texts: str) -> set[str]:
    return set(chain.from_iterable(map(WORD.findall, texts)))


def _code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _new_lines(change: Change) -> list[str]:
    old = set(map(str.strip, change[0].text.split("\n")))
    return [line for line in change[1].text.split("\n") if line.strip() not in old]


def qualified(definitions: Iterable[Definition]) -> Iterator[tuple[str, Definition]]:
    """Each definition that is not local to a function, with the name of the type that holds it before its own."""
    around: list[Definition] = []
    for found in definitions:
        around = [outer for outer in around if outer.node.range().end.index > found.node.range().start.index]
        if not any(outer.is_function for outer in around):
            receiver = found.node.field("receiver")  # Go's methods stand outside their type
            owners = re.findall(r"(\w+)(?:\[.*\])?\)$", receiver.text()) if receiver else [o.name for o in around[-1:]]
            yield ".".join([*owners, found.name]), found
        around.append(found)


def _definitions(change: Change, used: set[str]) -> Iterator[str]:
    """Those that are new or have a new signature, if the tests name them, their type or one of their new words."""
    before, after = (list(qualified(source.definitions())) for source in change)
    for name, found in after:
        old = [other.signature for other_name, other in before if other_name == name]
        owner = name.rpartition(".")[0]
        # A new type's methods may be reached through an interface, and never be named.
        is_of_a_new_type = owner not in dict(before) and owner in dict(after) and not found.name.startswith("_")
        is_implied = (IMPLICIT.fullmatch(found.name) or is_of_a_new_type) and owner in used
        gained = _words(found.signature) - _words(*old) if old else set()
        if found.signature not in old and (found.name.rstrip("?!=") in used or is_implied or gained & used):
            docs = "" if old else " ".join(docs_of(change[1], found).split())[:MAX_ITEM_CHARS]
            yield (
                _code(found.signature[:MAX_ITEM_CHARS])
                + f", in {_code(owner)}" * bool(owner)
                + f": {docs}" * bool(docs)
            )


def _new_names(change: Change, among: set[str]) -> set[str]:
    """The identifiers that only the new code has, less the variables of its functions."""
    after, words = change[1], _words(*_new_lines(change)) & among
    if not after.root:
        return set()
    names = set()
    for word in words:
        if any(map(_is_visible, after.root.find_all(regex=f"^[:@]?{re.escape(word)}$"))):
            names.add(word)
    return names


def _is_visible(node: SgNode) -> bool:
    """Whether a test could depend on this use of a name. It could not on a local variable, or on what is called."""
    kinds = [ancestor.kind() for ancestor in node.ancestors()]
    is_member = node.prev() is not None and kinds[0] in ("attribute", "member_expression", "field_expression")
    if kinds[0] in ("selector_expression", "qualified_type") or (is_member and kinds[1].startswith("call")):
        return False
    is_local = node.kind() == "identifier" and any(re.search("function|method|func_", kind) for kind in kinds)
    return bool(re.search("identifier|constant|symbol", node.kind())) and (is_member or not is_local)


def _constants(change: Change, asked: str) -> Iterator[str]:
    """The new lines that give a name to a number that the tests have too, such as a default."""
    numbers = {number.replace("_", "") for number in NUMBER.findall(asked)}
    for line in map(str.strip, _new_lines(change)):
        if (constant := CONSTANT.fullmatch(line)) and constant[1].replace("_", "") in numbers:
            yield f"the value {_code(line.rstrip(',;'))}"


def _content(literal: str) -> str:
    return re.sub(r"""\A:|\A[a-zA-Z]{0,2}#*(["'`/])\1{0,2}|(["'`/])\2{0,2}#*\Z""", "", literal)


def _without_code(node: SgNode) -> str:
    """A literal's text, less the expressions in it, which may be the fix itself. A bare name stays."""
    text = node.text()
    for inner in (part for part in node.named_children() if part.kind() in ("interpolation", "template_substitution")):
        code = next(iter(inner.named_children()), None)
        if code and not WORD.fullmatch(code.text()):
            text = text.replace(inner.text(), inner.text().replace(code.text(), "…", 1))
    return text


def _strings(change: Change, asked: str, literals: set[str]) -> Iterator[str]:
    before, after = change
    had, has = (Counter(map(_words_of, source.strings())) for source in change)
    for node in after.strings():
        text = re.sub(r"\\(\W)", r"\1", _content(_without_code(node)))
        is_given = text in asked if node.kind() == "regex" else _is_needed(text, before, asked, literals)
        if is_given and has[_words_of(node)] > had[_words_of(node)] and len(text) <= MAX_ITEM_CHARS:
            parent = node.parent()
            parts = parent.named_children() if parent and parent.kind() == "concatenated_string" else [node]
            lines = (line.strip() for part in parts for line in _without_code(part).splitlines())
            yield f"the string {_code(' '.join(lines))}"


def _words_of(node: SgNode) -> str:
    return re.sub(r"\{[\w…]*", "{", _without_code(node))


def _is_needed(text: str, before: Source, asked: str, literals: set[str]) -> bool:
    """Whether the tests have this string, some words of it, or what it could be filled in to give."""
    pieces = [piece.strip() for piece in PLACEHOLDER.split(text)]
    runs, fixed = (piece.split() for piece in pieces), list(filter(None, pieces))
    phrases = [" ".join(words[at : at + SHARED_WORDS]) for words in runs for at in range(len(words) - 1)]
    parts = [*pieces, *phrases, *(literal for literal in literals if len(literal) > 5 and literal in text)]
    is_shared = any(len(part) >= SHORTEST_STRING and part in asked and _is_new(part, before) for part in parts)
    is_template = fixed and pieces[1:] and any(all(piece in literal for piece in fixed) for literal in literals)
    return bool(is_shared or is_template or (text in literals and re.search(r"\w", text)))


def _is_new(part: str, before: Source) -> bool:
    return bool(re.search(r"\w", part)) and (" " in part or part not in before.text)
