// Draws each witness of a diff when it is unfolded.

for (const details of document.querySelectorAll("[data-witness]")) {
  const [place, change] = details.dataset.witness.split(" ");
  const { operands, changes } = DATA.instructions[place];
  const { inputs, before, after } = changes[change].witness;
  const types = new Map(operands.map((each) => [each.name, { bits: each.bits, type: each.element }]));
  lazily(details, () =>
    laneView(types, inputs, [
      ["before", before],
      ["after", after],
    ]),
  );
}
