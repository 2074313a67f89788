// Lays out one graph in layers. The ranks come with the data. An open sub-graph is laid out first, and is then a box.
// "Along" is the way that the drawing runs, and "across" is at right angles to it.

const SWEEPS = 8;

// boxes: [{id, rank, width, height}]; lines: [{id, source, target, width, height}], with the size of the label.
// Gives each box its centre (x, y) and each line its `points` and `label` position, and returns the size of it all.
export function layOut(boxes, lines, isRight) {
  const sized = ({ width, height }) => (isRight ? { along: width, across: height } : { along: height, across: width });
  const layers = [];
  const place = (layer, size, more) => {
    const cell = { ...sized(size), extra: 0, up: [], down: [], layer, at: 0, ...more };
    (layers[layer] ??= []).push(cell);
    return cell;
  };
  // Odd layers hold the labels.
  const cells = new Map(boxes.map((box) => [box.id, place(box.rank * 2, box, { box })]));
  const chains = [];
  const loops = [];
  for (const line of lines) {
    const [from, to] = [cells.get(line.source), cells.get(line.target)];
    if (from === to) {
      loops.push({ line, cell: from, offset: from.extra });
      from.extra += 34 + sized(line).across;
      continue;
    }
    const isTurned = from.layer > to.layer;
    const [first, last] = isTurned ? [to, from] : [from, to];
    const middle = first.layer + 1 + 2 * Math.floor((last.layer - first.layer - 1) / 4);
    const chain = [first];
    for (let layer = first.layer + 1; layer < last.layer; layer++) {
      chain.push(place(layer, layer === middle ? line : { width: 0, height: 0 }, { hasLabel: layer === middle }));
    }
    chain.push(last);
    for (let index = 1; index < chain.length; index++) {
      chain[index - 1].down.push(chain[index]);
      chain[index].up.push(chain[index - 1]);
    }
    chains.push({ line, chain, isTurned });
  }
  const rows = layers.filter(Boolean);
  order(rows);
  const across = spread(rows, chains, isRight ? 10 : 26);
  let along = 0;
  for (const row of rows) {
    const depth = row.reduce((most, cell) => Math.max(most, cell.along), 0);
    const slant = row.reduce((most, cell) => cell.up.reduce((m, up) => Math.max(m, Math.abs(up.at - cell.at)), most), 0);
    along += along ? 17 + Math.min(slant / 6, 50) : 0;
    for (const cell of row) {
      // Boxes of unlike size begin together, which keeps a column of tools tidy.
      const middle = along + (cell.box && isRight ? cell.along : depth) / 2;
      Object.assign(cell, { middle, begins: along, ends: along + depth });
    }
    along += depth;
  }
  const point = (a, b) => (isRight ? [a, b] : [b, a]);
  for (const cell of cells.values()) [cell.box.x, cell.box.y] = point(cell.middle, cell.at);
  for (const { line, chain, isTurned } of chains) {
    const [first, last] = [chain[0], chain.at(-1)];
    const [out, into] = [port(first, first.down, chain[1]), port(last, last.up, chain.at(-2))];
    const points = [point(first.middle + first.along / 2, out), point(first.ends, out)];
    for (const cell of chain.slice(1, -1)) {
      if (cell.hasLabel) line.label = point(cell.middle, cell.at);
      // With no label to pass through, one curve from box to box looks calmer than two.
      if (chain.length > 3 || cell.across) points.push(point(cell.begins, cell.at), point(cell.ends, cell.at));
    }
    points.push(point(last.begins - 7, into), point(last.middle - last.along / 2, into));
    if (isTurned) points.reverse();
    line.path = smooth(points, isRight);
    line.label ??= points[1];
  }
  for (const { line, cell, offset } of loops) {
    const side = cell.at + cell.across / 2;
    const far = side + offset + 34;
    const [a, b] = [cell.middle - 7, cell.middle + 7];
    line.path = `M${point(a, side)}C${point(a - 14, far)} ${point(b + 14, far)} ${point(b, side)}`;
    line.label = point(cell.middle, far - 4 + sized(line).across / 2);
  }
  const [width, height] = point(along, across);
  return { width, height };
}

const mean = (cells, otherwise) =>
  cells.length ? cells.reduce((sum, cell) => sum + cell.at, 0) / cells.length : otherwise;

// Fewer crossings: sort each layer by where its neighbours are, down and up in turn.
function order(rows) {
  const number = (row) => row.forEach((cell, index) => (cell.at = (index + 0.5) / row.length));
  rows.forEach(number);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    for (const row of sweep % 2 ? [...rows].reverse() : rows) {
      for (const cell of row) cell.wish = mean(sweep % 2 ? cell.down : cell.up, cell.at);
      number(row.sort((a, b) => a.wish - b.wish));
    }
  }
}

// Moves each cell towards its neighbours. Cells that would overlap move as one block, to the mean of their wishes.
function spread(rows, chains, gap) {
  const gapBetween = (a, b) => (a.box?.inner || b.box?.inner ? 26 : a.box || b.box ? gap : 10);
  for (const row of rows) for (const cell of row) cell.at = 0;
  for (let sweep = 0; sweep <= 3 * SWEEPS; sweep++) {
    for (const row of sweep % 2 ? [...rows].reverse() : rows) {
      const blocks = [];
      let offset = 0;
      row.forEach((cell, index) => {
        const before = row[index - 1];
        if (before) offset += (before.across + cell.across) / 2 + before.extra + gapBetween(before, cell);
        Object.assign(cell, { offset, before, after: row[index + 1] });
        const [near, far] = sweep % 2 ? [cell.down, cell.up] : [cell.up, cell.down];
        const weight = cell.box ? 3 : 1;
        let block = { first: index, weight, sum: weight * (mean(near, mean(far, cell.at)) - offset) };
        while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
          const last = blocks.pop();
          block = { first: last.first, weight: last.weight + block.weight, sum: last.sum + block.sum };
        }
        blocks.push(block);
      });
      blocks.forEach((block, index) => {
        const members = row.slice(block.first, blocks[index + 1]?.first);
        for (const cell of members) cell.at = block.sum / block.weight + cell.offset;
      });
    }
  }
  for (const { chain } of [...chains, ...chains]) straighten(chain.slice(1, -1));
  const all = rows.flat();
  const least = all.reduce((low, cell) => Math.min(low, cell.at - cell.across / 2), Infinity);
  for (const cell of all) cell.at -= least;
  return all.reduce((high, cell) => Math.max(high, cell.at + cell.across / 2 + cell.extra), 0);
}

// A long line hugs whatever it passes. Where there is room, it runs straight instead.
function straighten(cells) {
  if (cells.length < 3) return;
  const fits = ({ before, after, offset }, at) =>
    (!before || at - before.at >= offset - before.offset - 0.5) && (!after || after.at - at >= after.offset - offset - 0.5);
  const places = cells.map((cell) => cell.at).sort((a, b) => a - b);
  const tries = [places[places.length >> 1], places[0], places.at(-1)];
  const [best] = tries.map((at) => [at, cells.filter((cell) => fits(cell, at))]).sort((a, b) => b[1].length - a[1].length);
  for (const cell of best[1]) cell.at = best[0];
}

// Lines on the same side of a box keep apart, in the order of where they lead.
function port(cell, neighbours, neighbour) {
  if (!cell.isSorted) for (const side of [cell.up, cell.down]) side.sort((a, b) => a.at - b.at);
  cell.isSorted = true;
  const step = Math.min(26, (cell.across * (cell.box.isPointed ? 0 : 0.7)) / neighbours.length);
  return cell.at + (neighbours.indexOf(neighbour) - (neighbours.length - 1) / 2) * step;
}

function smooth(points, isRight) {
  const curves = points.slice(1).map(([x, y], index) => {
    const [px, py] = points[index];
    const [mx, my] = [(px + x) / 2, (py + y) / 2];
    if (Math.abs(x - px) + Math.abs(y - py) < 0.01) return "";
    return isRight ? `C${mx},${py} ${mx},${y} ${x},${y}` : `C${px},${my} ${x},${my} ${x},${y}`;
  });
  return `M${points[0]}${curves.join("")}`;
}
