import stringWidth from "string-width";

/** ASCII and what envv itself draws with, all one column wide. Measuring anything else is far slower. */
const NARROW = /^[ -~·»‹›→↓…─-▟␀-␟]*$/;

let segmenter: Intl.Segmenter | undefined;

/** The columns that text without escape sequences takes. */
export function widthOf(text: string): number {
  return NARROW.test(text) ? text.length : stringWidth(text);
}

/** The longest start of a text that fits in so many columns, never ending inside a character. */
export function fitting(text: string, columns: number): string {
  if (NARROW.test(text.slice(0, columns + 1))) return text.slice(0, Math.max(0, columns));
  segmenter ??= new Intl.Segmenter();
  let used = 0;
  // The segmenter's cost grows with all of its input, so it gets little more than can fit.
  const head = text.slice(0, columns * 4 + 16).replace(/\p{Cs}$/u, "");
  for (const { segment, index } of segmenter.segment(head)) {
    used += widthOf(segment);
    if (used > columns) return head.slice(0, index);
  }
  return head;
}

/** Breaks pieces of text into rows of a width, losing nothing. There is always a first row. */
export function wrap<Piece extends { text: string }>(pieces: Piece[], width: number): Piece[][] {
  let row: Piece[] = [];
  const rows = [row];
  let room = width;
  for (const piece of pieces) {
    let rest = piece.text.replaceAll("\t", "    ");
    while (rest) {
      const text = fitting(rest, room) || (room === width ? rest.slice(0, 1) : "");
      if (text) row.push({ ...piece, text });
      rest = rest.slice(text.length);
      room -= widthOf(text);
      if (!rest) break;
      row = [];
      rows.push(row);
      room = width;
    }
  }
  return rows;
}

/** Breaks a sentence into rows of a width, between words where it can. */
export function wrapWords(text: string, width: number): string[] {
  const rows: string[] = [];
  let rest = text;
  do {
    const head = fitting(rest, width) || rest.slice(0, 1);
    const space = head.length < rest.length ? rest.lastIndexOf(" ", head.length) : -1;
    rows.push(space > 0 ? rest.slice(0, space) : head);
    rest = rest.slice(space > 0 ? space + 1 : head.length);
  } while (rest);
  return rows;
}
