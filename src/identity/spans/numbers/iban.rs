//! IBANs. A country's length says where one ends, whatever follows it.

use std::ops::Range;
use std::sync::LazyLock;

use super::text::{self, Gap};
use super::{Kind, Number, USUAL, fingerprint};

const LONGEST: usize = 34;
/// SWIFT's registry, with the territories and countries that use the format outside it.
const LENGTHS: [(u8, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "AX DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE GG IE IM JE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "AO CV GW LY MZ PT ST"),
    (26, "DZ IR IS TR"),
    (27, "BI BL CF CG CM DJ FR GA GF GP GQ GR IT KM MC MF MG MQ MR NC PF PM RE SM TD TF WF YT"),
    (28, "AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// Takes two letters of any case.
fn length_in(country: &[u8]) -> Option<usize> {
    fn place(code: &[u8]) -> usize {
        usize::from(code[0] % 32) * 32 + usize::from(code[1] % 32)
    }
    static TABLE: LazyLock<[u8; 1024]> = LazyLock::new(|| {
        let mut table = [0; 1024];
        for (length, countries) in LENGTHS {
            countries.split(' ').for_each(|code| table[place(code.as_bytes())] = length);
        }
        table
    });
    Some(usize::from(TABLE[place(country)])).filter(|&length| length > 0)
}

/// The readings of the IBAN, or its look-alike, whose check digits begin at `digits`.
pub fn at(cell: &[u8], digits: usize) -> Option<[Option<Number>; 2]> {
    let apart =
        text::before(cell, digits, |byte| matches!(byte, b' ' | b'-' | b'.' | b'_' | b'\n'));
    let start = digits.checked_sub(apart + 2).filter(|_| apart <= 1)?;
    let country = &cell[start..start + 2];
    if !country.iter().all(u8::is_ascii_alphabetic) {
        return None;
    }
    let (capitals, (glued, _)) = (is_capitals(country), text::glued(cell, &(start..digits)));
    // "at 10" and "no 12" are words.
    if apart > 0 && !(text::is_announced(cell, start, &["iban"]) || capitals && !glued) {
        return None;
    }
    let known = length_in(country).and_then(|length| of_length(cell, start, length, true));
    let is_whole = known.as_ref().is_some_and(|iban| iban.form == USUAL);
    if is_whole || !capitals || glued {
        return Some([known, None]);
    }
    // Countries keep joining, so one that is printed in the usual way may have any length.
    let printed = printed_length(&cell[start..]).filter(|&n| Some(n) != length_in(country));
    Some([known, printed.and_then(|length| of_length(cell, start, length, false))])
}

fn is_capitals(bytes: &[u8]) -> bool {
    !bytes.iter().any(u8::is_ascii_lowercase)
}

/// Of one word in capitals, or of groups of four with a shorter one at the end.
fn printed_length(rest: &[u8]) -> Option<usize> {
    let rest = &rest[..rest.len().min(2 * LONGEST)];
    let is_capital = |byte: &u8| byte.is_ascii_alphanumeric() && !byte.is_ascii_lowercase();
    let (mut at, mut length) = (0, 0);
    loop {
        let word = text::after(rest, at, is_capital);
        if length > 0 && word > 4 {
            break;
        }
        length += word;
        if word != 4 || rest.get(at + 4) != Some(&b' ') {
            break;
        }
        at += 5;
    }
    Some(length).filter(|length| (15..=LONGEST).contains(length))
}

/// Fills `code` with the next letters and digits, and gives their span.
fn read(cell: &[u8], start: usize, code: &mut [u8]) -> Option<Range<usize>> {
    let mut at = start;
    for place in code {
        let gap = text::after(cell, at, |byte| !byte.is_ascii_alphanumeric());
        if gap > 0 {
            Gap::of(&cell[at..at + gap])?;
        }
        *place = *cell.get(at + gap)?;
        at += gap + 1;
    }
    Some(start..at)
}

fn of_length(cell: &[u8], start: usize, length: usize, is_known: bool) -> Option<Number> {
    let code = &mut [0; LONGEST][..length];
    let span = read(cell, start, code)?;
    let is_digit = |at: usize| cell.get(at).is_some_and(u8::is_ascii_digit);
    if text::count_digits(&code[2..4]) < 2 || is_digit(span.end - 1) && is_digit(span.end) {
        return None;
    }
    let (account, written) = (&code[4..], &cell[span.clone()]);
    let letters = account.len() - text::count_digits(account);
    // In a random token, the characters beside it are as likely to be digits.
    let word_before = &cell[start - text::before(cell, start, u8::is_ascii_alphanumeric)..start];
    let glued =
        !word_before.is_empty() || cell.get(span.end).is_some_and(u8::is_ascii_alphanumeric);
    let one_case = is_capitals(code) || !code.iter().any(u8::is_ascii_uppercase);
    let plausible = if glued {
        let after_bank = &account[4..];
        let digits = text::count_digits(after_bank);
        is_known && one_case && 4 * digits >= 3 * after_bank.len()
    } else {
        is_capitals(code) || 2 * letters <= account.len()
    };
    let is_hash = if glued {
        text::is_in_hexadecimal(cell, &span) && (letters > 0 || text::count_digits(word_before) > 0)
    } else {
        letters > 0 && !is_capitals(code) && code.iter().all(u8::is_ascii_hexdigit)
    };
    if !plausible || is_hash {
        return None;
    }
    let spaced_only = written.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ');
    let usual = is_known && !glued && is_capitals(code) && spaced_only && is_digit(start + 2);
    Some(Number {
        kind: Kind::Iban,
        form: if usual && 2 * letters <= account.len() { USUAL } else { fingerprint("iban") },
        issued: true,
        span,
    })
}
