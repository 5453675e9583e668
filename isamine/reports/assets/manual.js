// What the manual says of an instruction: its text, the lines at fault, and pictures of the cited pages.

const PICTURES = new Map(DATA.pictures.map((key, place) => [key, place]));

function listing({ text, source }, edits) {
  const lines = text.split("\n");
  const faulty = new Set(
    edits.flatMap((edit) => {
      const own = range(lines.length).filter((place) => edit.old.trim() && lines[place].trim() === edit.old.trim());
      const cited = own.filter((place) => source.line + place === edit.source.line);
      return cited.length ? cited : own;
    }),
  );
  return h(
    "pre.listing",
    { style: `--gutter: ${String((source.line ?? 1) + lines.length).length + 2.5}ch` },
    lines.map((line, place) =>
      h("span", { class: faulty.has(place) && "faulty", "data-line": (source.line ?? 1) + place }, line),
    ),
  );
}

/** The old line and the new, with the words between their common start and end set off. */
function editLines(edit) {
  const [old, mended] = [edit.old, edit.new].map((text) => text.split(/(\W)/).filter(Boolean));
  const shortest = Math.min(old.length, mended.length);
  let [start, end] = [0, 0];
  while (start < shortest && old[start] === mended[start]) start += 1;
  while (start + end < shortest && old.at(-1 - end) === mended.at(-1 - end)) end += 1;
  const marked = (words) => [
    words.slice(0, start).join(""),
    h("b", words.slice(start, words.length - end).join("")),
    words.slice(words.length - end).join(""),
  ];
  return h("pre.edit", edit.old && h("del", marked(old)), edit.new && h("ins", marked(mended)));
}

const editView = (edit) => [h("h3", "Suggested edit", h("small", cite(edit.source))), editLines(edit)];

function picture(source) {
  const place = PICTURES.get(`${source.file} ${source.page}`);
  if (place === undefined) return null;
  const image = h("img.picture", { alt: `A picture of ${cite(source)}` });
  const load = () => (image.src = `data:image/png;base64,${document.getElementById(`picture ${place}`).textContent}`);
  // The pictures come last in the file, so that the page can be used before they have been read.
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", load);
  else load();
  return folded(`Page ${source.page}`, () => image, true);
}

function manualCard(whole, edits) {
  const title = ["The manual", h("small", cite(whole.source))];
  if (!DATA.passages) return card(title, h("p.muted", "This copy holds no passage of the manual."));
  const parts = () => whole.parts.map(([label, text]) => [h("h3", label), h("div.prose", text)]);
  return card(
    title,
    whole.syntax?.length > 0 && h("pre", whole.syntax.join("\n")),
    whole.description &&
      h(
        "div.prose",
        whole.description
          .replaceAll(/\n{2,}/g, "\n")
          .split("\n")
          .map((line) => h("p", line)),
      ),
    whole.requires?.length > 0 && h("p.muted", `Requires ${whole.requires.join(", ")}.`),
    whole.pseudocode ? listing(whole.pseudocode, edits) : h("p.muted", "It gives no pseudocode."),
    whole.parts?.length > 0 && folded("The rest of the entry", parts),
  );
}

function picturesCard(whole) {
  const pictures = (whole.pages ?? []).map(picture).filter(Boolean);
  const click = ({ target }) =>
    (target.textContent = target.closest(".columns").classList.toggle("enlarged") ? "Shrink" : "Enlarge");
  const title = h("h2", "The cited page", h("small", whole.source.file));
  return (
    pictures.length > 0 &&
    h("div.card", h("div.toolbar", title, h("button", { type: "button", click }, "Enlarge")), pictures)
  );
}
