"""The forms in which models write a change to files, one to a file."""

from collections.abc import Collection
from operator import attrgetter

from pitbird.tasks_lib.grading.forms import begin_patch, search_replace, unified, whole_file
from pitbird.tasks_lib.grading.forms.file_edit import FileEdit


def edits_in(reply: str, known: Collection[str]) -> list[FileEdit]:
    """Every edit in a reply, in its order. `known` are the files that the case is about.

    Beside other forms, a whole file is only an illustration, unless it is a known one that they leave out.
    """
    edits = [edit for form in (unified, begin_patch, search_replace) for edit in form.read(reply)]
    others = set(known) - {edit.path for edit in edits}
    edits += [edit for edit in whole_file.read(reply) if not edits or edit.path in others]
    return sorted(edits, key=attrgetter("at"))
