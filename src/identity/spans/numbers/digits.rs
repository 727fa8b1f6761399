//! Cards, CPFs and IMEIs: any groups of digits in a row that add up to one's length.

use std::ops::Range;

use super::issuers::{self, Fit};
use super::text::{self, Gap};
use super::{Kind, Number, USUAL, fingerprint};

pub const SHORTEST: usize = 11;
const LONGEST: usize = 19;
const CARD_WORDS: [&str; 14] = [
    "card",
    "cc",
    "pan",
    "visa",
    "mastercard",
    "maestro",
    "amex",
    "uatp",
    "carte",
    "karte",
    "kreditkarte",
    "tarjeta",
    "cartao",
    "kartu",
];

/// Digits with nothing between them.
pub struct Group {
    pub span: Range<usize>,
    /// What joins it to the group before, if one number can span both.
    gap: Option<Gap>,
}

impl Group {
    /// Takes it out of every number.
    pub fn set_apart(&mut self) {
        (self.gap, self.span.end) = (None, self.span.start);
    }

    fn len(&self) -> usize {
        self.span.len()
    }
}

/// Puts the groups of a cell in `groups`, but for those of UUIDs.
pub fn group(cell: &[u8], groups: &mut Vec<Group>) {
    groups.clear();
    let mut at = 0;
    while let Some(skipped) = cell[at..].iter().position(|b| b.is_ascii_digit() || *b == b'-') {
        let start = at + skipped;
        if cell[start] == b'-' {
            at = start + 1;
            if let Some(end) = text::uuid_end(cell, start) {
                at = end;
                while groups.pop_if(|group| group.span.start >= start - 8).is_some() {}
            }
            continue;
        }
        at = start + text::after(cell, start, u8::is_ascii_digit);
        // Between shorter groups, a colon or a comma makes a time, an amount or a list.
        let gap = groups.last().and_then(|last| {
            let joins = |gap: &Gap| gap.is_usual() || last.len() >= 4 || *gap == Gap::Spaced(b',');
            Gap::of(&cell[last.span.end..start]).filter(joins)
        });
        groups.push(Group { span: start..at, gap });
    }
}

/// Adds the numbers that are issued and, if `unissued`, one other of each form from each run.
pub fn find(cell: &[u8], groups: &[Group], unissued: bool, found: &mut Vec<Number>) {
    for run in groups.chunk_by(|last, next| last.len() > 0 && next.gap.is_some()) {
        let mut forms = Vec::new();
        for first in 0..run.len() {
            let (mut digits, mut len) = ([0; LONGEST], 0);
            for (last, group) in run.iter().enumerate().skip(first) {
                let Some(place) = digits.get_mut(len..len + group.len()) else { break };
                place.copy_from_slice(&cell[group.span.clone()]);
                len += group.len();
                let window = Window { cell, run, first, last, digits: &digits[..len] };
                match (len >= SHORTEST).then(|| window.number(unissued)).flatten() {
                    Some(number) if number.issued => found.push(number),
                    Some(number) if unissued && !forms.contains(&number.form) => {
                        forms.push(number.form);
                        found.push(number);
                    }
                    _ => {}
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Layout {
    Unbroken,
    /// As on a card, an identity document or a phone's box.
    Printed,
    Uneven,
}

/// The groups from `first` to `last` of a run.
struct Window<'a> {
    cell: &'a [u8],
    run: &'a [Group],
    first: usize,
    last: usize,
    digits: &'a [u8],
}

impl Window<'_> {
    fn groups(&self) -> &[Group] {
        &self.run[self.first..=self.last]
    }

    fn span(&self) -> Range<usize> {
        self.run[self.first].span.start..self.run[self.last].span.end
    }

    fn gaps(&self) -> impl Iterator<Item = Gap> + Clone {
        self.groups()[1..].iter().filter_map(|group| group.gap)
    }

    /// The one separator of all its groups, if it has one. A line break stands for any.
    fn separator(&self) -> Option<Gap> {
        let mut gaps = self.gaps().filter(|gap| *gap != Gap::Wrap);
        let first = gaps.next().unwrap_or(Gap::Wrap);
        gaps.all(|gap| gap == first).then_some(first)
    }

    fn layout(&self) -> Layout {
        let mut sizes = [0; LONGEST];
        self.groups().iter().zip(&mut sizes).for_each(|(group, size)| *size = group.len());
        match (self.digits.len(), &sizes[..self.groups().len()]) {
            (_, [_]) => Layout::Unbroken,
            (11, [3, 3, 3, 2] | [9, 2])
            | (12.., [4, 4, ..=7] | [4, 4, 4, ..=7] | [4, 4, 4, 4, _] | [4, 3, 3, 3] | [6, 13])
            | (14 | 15, [4, 6, _] | [4, _] | [10, _])
            | (15, [2, 6, 6, 1] | [6, 2, 6, 1] | [8, 6, 1]) => Layout::Printed,
            (16, sizes) if sizes.iter().all(|size| size % 4 == 0) => Layout::Printed,
            _ => Layout::Uneven,
        }
    }

    /// How many groups before it, and how many after it, carry on with its own separator.
    fn neighbours(&self) -> (usize, usize) {
        let continues = |group: &&Group| self.gaps().any(|gap| Some(gap) == group.gap);
        let before = self.run[1..=self.first].iter().rev().take(3).take_while(continues);
        (before.count(), self.run[self.last + 1..].iter().take(3).take_while(continues).count())
    }

    /// The mark that ties it to digits in front, and the one that ties it to digits behind.
    fn ties(&self) -> (Option<u8>, Option<u8>) {
        let tie = |mark: usize, digit: usize| {
            let mark = self.cell.get(mark).copied().filter(u8::is_ascii_punctuation);
            mark.filter(|_| self.cell.get(digit).is_some_and(u8::is_ascii_digit))
        };
        let Range { start, end } = self.span();
        (tie(start.wrapping_sub(1), start.wrapping_sub(2)), tie(end, end + 1))
    }

    /// Whether its digits are one side of a decimal point.
    fn is_in_decimal(&self, fit: Fit) -> bool {
        let (front, behind) = self.ties();
        let whole = || text::before(self.cell, self.span().start - 1, u8::is_ascii_digit);
        match front {
            Some(b'.' | b',') if fit < Fit::Common => true,
            // A float is printed with up to 17 digits.
            Some(b'.') => whole() < 2 || whole() + self.digits.len() <= 17,
            _ => behind == Some(b'.') && self.digits.len() < 14,
        }
    }

    /// Whether its groups are decimal numbers, as a pair of coordinates is.
    fn is_decimals(&self) -> bool {
        self.gaps().enumerate().all(|(at, gap)| (gap == Gap::Mark(b'.')) == (at % 2 == 0))
    }

    /// Whether a short group at either end belongs to a date, a time or an amount beside it.
    fn cuts_a_neighbour(&self) -> bool {
        let cuts = |tie: Option<u8>, group: &Group| {
            group.len() <= 2
                && tie.is_some_and(|mark| self.gaps().all(|gap| gap != Gap::Mark(mark)))
        };
        let (front, behind) = self.ties();
        cuts(front, &self.run[self.first]) || cuts(behind, &self.run[self.last])
    }

    fn holds_a_date(&self) -> bool {
        let is_year = |group: &Group| {
            matches!(self.cell[group.span.clone()], [b'1', b'9', _, _] | [b'2', b'0', _, _])
        };
        self.groups().windows(3).any(|three| {
            let ends = |year: usize, day: usize| is_year(&three[year]) && three[day].len() <= 2;
            three[1].len() <= 2 && (ends(0, 2) || ends(2, 0))
        })
    }

    /// Whether uneven groups stand apart enough to be one number, and not part of a list.
    fn stands_apart(&self) -> bool {
        let (before, after) = self.neighbours();
        let groups = self.groups();
        let like_first = |group: &Group| group.len() == groups[0].len();
        let is_regular = groups[..groups.len() - 1].iter().all(like_first);
        let carries_on = |at: usize| groups.iter().all(|group| group.len() == self.run[at].len());
        let apart = before + after == 0
            || before + after <= 2
                && self.separator().is_some()
                && (groups.len() <= 5 || is_regular)
                && (before == 0 || !carries_on(self.first - 1))
                && (after == 0 || !carries_on(self.last + 1));
        apart && self.gaps().all(Gap::is_usual) && !self.holds_a_date()
    }

    /// `None` if no number is written so, or if nobody issues it and it is not wanted `unissued`.
    fn number(&self, unissued: bool) -> Option<Number> {
        let (cell, digits, span, layout) = (self.cell, self.digits, self.span(), self.layout());
        if layout == Layout::Uneven && digits.len() == SHORTEST {
            return None;
        }
        let (fit, announced) =
            (issuers::card(digits), text::is_announced(cell, span.start, &CARD_WORDS));
        let may_be_issued = fit > Fit::None || digits.len() == SHORTEST || issuers::is_imei(digits);
        if !(unissued || may_be_issued || announced) {
            return None;
        }
        let (before, after) = self.neighbours();
        let (glued, alone) = (text::glued(cell, &span) != (false, false), before + after == 0);
        let is_written_so = match layout {
            Layout::Unbroken => !self.is_in_decimal(fit),
            _ if self.is_decimals() || self.cuts_a_neighbour() => false,
            Layout::Printed => {
                // In the middle of a long list of groups, only the commonest cards are looked for.
                let stands_out = before.min(after) < 3 || fit == Fit::Common && digits.len() == 16;
                alone || stands_out && self.gaps().all(Gap::is_usual)
            }
            Layout::Uneven => self.stands_apart(),
        };
        let is_phone = fit < Fit::Common && cell[..span.start].ends_with(b"+");
        if !is_written_so || is_phone || glued && text::is_in_hexadecimal(cell, &span) {
            return None;
        }

        let (kind, issued) = match (layout, fit) {
            _ if digits.len() == 11 => (Kind::Cpf, true),
            _ if issuers::is_imei(digits) && !announced => (Kind::Imei, alone),
            _ if announced && alone => (Kind::Card, true),
            // Bar codes have 13 digits in uneven groups, and German ones begin as Visa's cards do.
            (Layout::Uneven, Fit::Common) => (Kind::Card, digits.len() > 13),
            (Layout::Printed | Layout::Unbroken, Fit::Possible) => {
                (Kind::Card, alone && self.gaps().all(Gap::is_usual))
            }
            _ => (Kind::Card, fit >= Fit::Issued),
        };
        let fills = text::fills(cell, &span);
        let form = if glued || !self.is_usual(layout, fit) {
            // Serial numbers and times begin so, and no number of them explains a card.
            let is_serial = digits < &b"21"[..];
            // Random integers of 64 bits have 17 digits or more.
            let size = if layout == Layout::Uneven { 0 } else { digits.len().min(17) };
            fingerprint((layout, size, glued, fills, announced, is_serial))
        } else if fills && layout == Layout::Unbroken {
            fingerprint("a cell of digits")
        } else {
            USUAL
        };
        Some(Number { kind, form, issued, span })
    }

    /// Whether it is written as such numbers nearly always are.
    fn is_usual(&self, layout: Layout, fit: Fit) -> bool {
        if self.digits.len() == 11 {
            return self.gaps().eq(b"..-".map(Gap::Mark));
        }
        let (front, behind) = self.ties();
        let grouped = layout == Layout::Printed && (14..=16).contains(&self.digits.len());
        fit == Fit::Common
            && (layout == Layout::Unbroken || grouped)
            && self.gaps().all(|gap| matches!(gap, Gap::Space | Gap::Mark(b'-')))
            && self.neighbours().0 == 0
            && ![front, behind].contains(&Some(b'.'))
    }
}
