// Draws a terminal's screen, as `tmux capture-pane -e` prints it, as an SVG picture.
import stringWidth from "string-width";

const CELL = { width: 8.4, height: 17 };
const MARGIN = 12;
const FONT = "'DejaVu Sans Mono', Menlo, Consolas, monospace";

export const DARK = {
  background: "#14171c",
  foreground: "#d5dae2",
  colours: ["#14171c", "#f2777a", "#8fd48a", "#ecc66b", "#7aa6f2", "#cf9bf0", "#6ccbd6", "#ffffff"],
};

const ESCAPE = new RegExp(`${String.fromCharCode(0x1b)}\\[([\\d;]*)m`);
const SWITCHES = {
  1: { bold: true },
  2: { dim: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: false, dim: false },
  24: { underline: false },
  27: { inverse: false },
  39: { ink: undefined },
  49: { paper: undefined },
};

function restyle(style, code, { colours }) {
  if (code === 0) return {};
  if (code in SWITCHES) return { ...style, ...SWITCHES[code] };
  return { ...style, [[3, 9].includes(Math.floor(code / 10)) ? "ink" : "paper"]: colours[code % 10] };
}

const round = (number) => Number(number.toFixed(1));
const escaped = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

function draw(text, column, row, style, theme) {
  const colours = [style.ink ?? theme.foreground, style.paper];
  const [ink, paper] = style.inverse ? [colours[1] ?? theme.background, colours[0]] : colours;
  const at = (cells) => round(MARGIN + cells * CELL.width);
  const y = MARGIN + row * CELL.height;
  const width = round(stringWidth(text) * CELL.width);
  const box = paper
    ? `<rect x="${at(column)}" y="${y}" width="${width}" height="${CELL.height}" fill="${paper}"/>`
    : "";
  // Each word is placed by itself, so that the grid holds in whichever font the viewer has.
  const words = [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => {
    const x = at(column + stringWidth(text.slice(0, index)));
    const length = round(stringWidth(word) * CELL.width);
    return `<text x="${x}" y="${y + 13}" textLength="${length}">${escaped(word)}</text>`;
  });
  const looks = [
    style.bold && ' font-weight="bold"',
    style.dim && ' opacity=".6"',
    style.underline && ' text-decoration="underline"',
  ];
  return box + (words.length > 0 ? `<g fill="${ink}"${looks.filter(Boolean).join("")}>${words.join("")}</g>` : "");
}

export function svgOf(capture, { columns, theme = DARK }) {
  const rows = capture.replace(/\n$/, "").split("\n");
  let style = {};
  const shapes = rows.map((line, row) => {
    let column = 0;
    let shape = "";
    for (const [index, part] of line.split(ESCAPE).entries()) {
      if (index % 2 === 1) {
        for (const code of part.split(";")) style = restyle(style, Number(code), theme);
      } else {
        shape += draw(part, column, row, style, theme);
        column += stringWidth(part);
      }
    }
    return shape;
  });
  const size = `width="${round(columns * CELL.width + 2 * MARGIN)}" height="${rows.length * CELL.height + 2 * MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="${FONT}" font-size="14">`,
    "<title>The envv console</title>",
    `<rect ${size} rx="8" fill="${theme.background}"/>`,
    ...shapes.filter(Boolean),
    "</svg>\n",
  ].join("\n");
}
