//! Text as a keyboard would type it, for numbers that were pasted or written in another script.

use std::ops::Range;

/// The zero of each script, which its other digits follow.
const ZEROS: [u32; 67] = [
    0x660, 0x6F0, 0x7C0, 0x966, 0x9E6, 0xA66, 0xAE6, 0xB66, 0xBE6, 0xC66, 0xCE6, 0xD66, 0xDE6,
    0xE50, 0xED0, 0xF20, 0x1040, 0x1090, 0x17E0, 0x1810, 0x1946, 0x19D0, 0x1A80, 0x1A90, 0x1B50,
    0x1BB0, 0x1C40, 0x1C50, 0xA620, 0xA8D0, 0xA900, 0xA9D0, 0xA9F0, 0xAA50, 0xABF0, 0xFF10,
    0x104A0, 0x10D30, 0x11066, 0x110F0, 0x11136, 0x111D0, 0x112F0, 0x11450, 0x114D0, 0x11650,
    0x116C0, 0x11730, 0x118E0, 0x11950, 0x11C50, 0x11D50, 0x11DA0, 0x11F50, 0x16A60, 0x16AC0,
    0x16B50, 0x1D7CE, 0x1D7D8, 0x1D7E2, 0x1D7EC, 0x1D7F6, 0x1E140, 0x1E2F0, 0x1E4F0, 0x1E950,
    0x1FBF0,
];
/// As HTML and JSON spell a space or a line break.
const ESCAPED_SPACES: [&str; 8] =
    ["&nbsp;", "<br>", "<br/>", "<br >", "<br />", "\\n", "\\r", "\\t"];

/// Zero-width characters, soft hyphens, marks of direction, and what makes a digit an emoji.
pub fn is_invisible(c: char) -> bool {
    matches!(u32::from(c),
        0xAD | 0x34F | 0x600..=0x605 | 0x61C | 0x6DD | 0x70F | 0x180E | 0x200B..=0x200F
        | 0x202A..=0x202E | 0x2060..=0x206F | 0x20E3 | 0xFE00..=0xFE0F | 0xFEFF | 0xFFF9..=0xFFFB
        | 0x1D173..=0x1D17A | 0xE0001..=0xE007F)
}

/// The ASCII digit, letter or separator that `c` stands for, or else `c`.
pub fn plain(c: char) -> char {
    match u32::from(c) {
        _ if c.is_whitespace() => ' ',
        0..0x80 => c,
        wide @ 0xFF01..=0xFF5E => char::from((wide - 0xFEE0) as u8),
        0x58A | 0x5BE | 0x1400 | 0x1806 | 0x2010..=0x2015 | 0x2043 | 0x2212 | 0x2E17 => '-',
        0x2E3A | 0x2E3B | 0x2E40 | 0x301C | 0x3030 | 0x30A0 | 0x30FC => '-',
        0xFE31 | 0xFE32 | 0xFE58 | 0xFE63 => '-',
        0xB7 | 0x2022 | 0x2024 | 0x2027 | 0x2219 | 0x22C5 | 0x3002 | 0x30FB => '.',
        0x2044 | 0x2215 => '/',
        code => {
            let zero = ZEROS[..ZEROS.partition_point(|&zero| zero <= code)].last();
            zero.and_then(|zero| char::from_digit(code - zero, 10)).unwrap_or(c)
        }
    }
}

/// A cell with plain characters, single spaces, and no space beside a dash.
pub struct Folded {
    pub text: String,
    /// For each byte, what it stands for in the cell.
    origins: Vec<Range<u32>>,
}

impl Folded {
    /// An invisible character is dropped, or read as a space if it `separates`.
    pub fn of(cell: &str, separates: bool) -> Self {
        let (mut text, mut origins) = (String::with_capacity(cell.len()), Vec::new());
        let mut at = 0;
        while let Some(first) = cell[at..].chars().next() {
            let escape = ESCAPED_SPACES.iter().find(|escape| cell[at..].starts_with(**escape));
            let start = at;
            at += escape.map_or(first.len_utf8(), |escape| escape.len());
            let c = match escape {
                None if is_invisible(first) && !separates => continue,
                None if !is_invisible(first) => plain(first),
                _ => ' ',
            };
            if c == ' ' && text.ends_with([' ', '-']) {
                continue;
            }
            if c == '-' && text.ends_with(' ') {
                text.pop();
                origins.pop();
            }
            text.push(c);
            origins.resize(text.len(), start as u32..at as u32);
        }
        Self { text, origins }
    }

    /// Where a span of the folded text, which is not empty, lies in the cell.
    pub fn origin(&self, span: &Range<usize>) -> Range<usize> {
        self.origins[span.start].start as usize..self.origins[span.end - 1].end as usize
    }
}
