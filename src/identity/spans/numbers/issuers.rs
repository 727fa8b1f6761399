//! Which numbers are issued. Each function takes ASCII digits.

/// How well the first digits and the length of a number fit a card network, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    None,
    /// Within Maestro's ranges, which hold a seventh of all numbers of any length.
    Possible,
    Issued,
    /// The lengths of nearly all cards in use.
    Common,
}

pub fn card(digits: &[u8]) -> Fit {
    let prefix = digits[..4].iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    match (prefix, digits.len()) {
        (2200..=2799 | 3500..=3599 | 4000..=5899 | 6000..=6999, 16)
        | (3400..=3499 | 3700..=3799, 15)
        | (3000..=3099 | 3600..=3699 | 3800..=3899, 14)
        | (4000..=4999, 13 | 19)
        | (6200..=6299, 19) => Fit::Common,
        // Visa, Mir and JCB; Maestro, Verve, Discover, UnionPay and RuPay.
        (4000..=4999 | 2200..=2205 | 3528..=3589, 16..=19)
        | (5000..=5099 | 5600..=5899 | 6000..=6999 | 8100..=8299, 16..=19)
        // Diners Club, and the short cards of JCB and Maestro.
        | (3000..=3059 | 3095 | 3600..=3699 | 3800..=3999, 14..=19)
        | (1800 | 2131, 15)
        | (604 | 5018 | 5020 | 5038 | 5893 | 6304 | 6390 | 6759 | 6761..=6763, 12..=19)
        // Uzcard, Napas, Troy and Humo.
        | (8600 | 9704 | 9792 | 9860, 16 | 19) => Fit::Issued,
        (5000..=5099 | 5600..=6999, 12..=19) => Fit::Possible,
        _ => Fit::None,
    }
}

pub fn is_imei(digits: &[u8]) -> bool {
    digits.len() == 15 && matches!(&digits[..2], b"35" | b"86")
}
