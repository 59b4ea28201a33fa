// Diffs, and replies with the words marked that another reply lacks.
const DIFF_LINES = { f: "file", "@": "hunk", "+": "good", "-": "bad" };
const MOST_CELLS = 1_000_000;
const wordsOf = (text) => text.match(/[\p{L}\p{N}]+|\s+|[^]/gu) ?? [];

function block(className, parts) {
  const node = make("pre", { className, tabIndex: 0 });
  parts.forEach((part) => node.append(part));
  return node;
}

function diffBlock(text, kinds, className) {
  const lines = text.split(/(?<=\n)/);
  return block(className, lines.map((line, at) => make("span", { className: DIFF_LINES[kinds[at]] ?? "" }, line)));
}

// Which of our words are in a longest sequence that both have. Between a long pair's common ends, none counts.
function shared(ours, theirs) {
  let [start, end, theirEnd] = [0, ours.length, theirs.length];
  while (start < end && ours[start] === theirs[start]) start++;
  while (end > start && theirEnd > start && ours[end - 1] === theirs[theirEnd - 1]) end--, theirEnd--;
  const kept = ours.map((_, at) => at < start || at >= end);
  const [a, b] = [ours.slice(start, end), theirs.slice(start, theirEnd)];
  if (a.length * b.length > MOST_CELLS) return kept;
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
  for (let i = 0, j = 0; i < a.length && j < b.length; )
    if (a[i] === b[j]) (kept[start + i++] = true), j++;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  return kept;
}

function textBlock(text, className, other) {
  if (!other) return block(className, [text]);
  const words = wordsOf(text);
  const kept = shared(words, wordsOf(other));
  const runs = [];
  words.forEach((word, at) => (kept[at] === kept[at - 1] ? (runs.at(-1).text += word) : runs.push({ text: word, kept: kept[at] })));
  return block(className, runs.map((run) => (run.kept ? run.text : make("mark", {}, run.text))));
}

function showFirstMarks(root) {
  for (const box of root.querySelectorAll("pre:has(mark)")) box.scrollTop = box.querySelector("mark").offsetTop - 60;
}
