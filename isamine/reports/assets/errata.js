// The list of errata, as it would go to the vendor.

const ERRATA_OPEN = 30;
const ERRATA_AT_A_GLANCE = 3;

function recordsOf({ key, name }) {
  const { whole } = RECORDS.get(name);
  return { whole, form: (whole.forms ?? [whole]).find((each) => keyOf(each) === key) ?? whole };
}

function editsCard() {
  const row = (places) => {
    const family = places.map((place) => DATA.errata[place]);
    const edits = recordsOf(family[0]).form.edits ?? [];
    return [edits.length ? edits.map(editLines) : "No edit was found.", names(family.map((each) => each.key))];
  };
  return card(["The edits", h("small", "the commonest first")], table(null, DATA.families.map(row), ".edits"));
}

function erratumView(erratum, place) {
  const [{ key, name, source, forms }, { whole, form }] = [erratum, recordsOf(erratum)];
  const body = () => [
    forms.length > 0 &&
      h(
        "p.muted",
        `It shows in the forms ${forms.join(", ")}. The values are those of ${form.form || "the plain one"}.`,
      ),
    form.remarks?.length > 0 && bullets(form.remarks),
    whole.pseudocode &&
      !form.edits?.length && [h("p.muted", "No edit was found that makes the text agree."), listing(whole.pseudocode, [])],
    faultView(form),
  ];
  const title = [`${place + 1}. `, h("a", { href: linkTo(key) }, h("code", name)), h("small", cite(source))];
  return card(title, place < ERRATA_OPEN ? body() : folded("Details", body));
}

function errataView() {
  const found = DATA.errata.length > 0;
  const disputed = DATA.errata.some((erratum) => recordsOf(erratum).form.manual === "disputed");
  const finding = disputed
    ? "The simulator disagrees with this pseudocode under every reading that was tried. Either side may be wrong."
    : "The device disagrees with this pseudocode under every reading that was tried.";
  return [
    h(
      "div.toolbar",
      h(
        "h1",
        { tabindex: -1 },
        disputed ? "Disputes" : "Errata",
        h("small", `${number(DATA.errata.length)} of ${counted(DATA.instructions.length, "instruction")}`),
      ),
      found && [
        saveButton("Save as Markdown", "errata.md", DATA.markdown),
        copyButton(DATA.markdown, "Copy as Markdown"),
      ],
    ),
    h("p.verdict.muted", found ? finding : "No pseudocode was contradicted."),
    DATA.passages && DATA.errata.length > ERRATA_AT_A_GLANCE && editsCard(),
    DATA.errata.map(erratumView),
  ];
}
