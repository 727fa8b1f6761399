//! Writes a fake number the way that the real one was written.

/// No number is written with more characters.
pub const LONGEST: usize = 48;

const SYMBOL: u8 = 1;
const LETTER: u8 = 2;
/// Neither a symbol nor the punctuation of a number.
const OTHER: u8 = 4;
const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([OTHER; 256], 0u8);
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => SYMBOL,
            b'A'..=b'Z' | b'a'..=b'z' => SYMBOL | LETTER,
            b' ' | b'(' | b')' | b'+' | b'-' | b'.' | b'/' => 0,
            _ => OTHER,
        };
        byte += 1;
    }
    classes
};

/// How the numbers of one kind and locale are written.
pub struct Layout {
    /// How many letters and digits a number has.
    pub width: usize,
    usual: Mask,
    /// With no punctuation.
    bare: Mask,
    /// With a plus sign and the country's code.
    international: Option<Mask>,
    /// What may be dialled in front of a number. The first is the only one after a plus sign.
    prefixes: Vec<u64>,
}

struct Mask(Vec<u8>, u64);

/// Some text, with a bit for each place in it that belongs to the number.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    text: &'a [u8],
    places: u64,
    has_letters: bool,
}

#[inline(always)]
fn each_place(mut places: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (places != 0).then(|| places.trailing_zeros() as usize);
        places &= places.wrapping_sub(1);
        lowest
    })
}

/// The last eight of some symbols as one word, which no shorter row of them has.
#[inline(always)]
fn packed(symbols: impl Iterator<Item = u8>) -> u64 {
    symbols.fold(0, |word, symbol| word << 8 | u64::from(symbol))
}

impl Mask {
    fn new(mask: String) -> Option<Self> {
        let places = mask.bytes().rev().fold(0, |bits, byte| bits << 1 | u64::from(byte == b'#'));
        (mask.is_ascii() && mask.len() <= LONGEST).then(|| Self(mask.into_bytes(), places))
    }

    #[inline(always)]
    fn written(&self) -> Written<'_> {
        Written { text: &self.0, places: self.1, has_letters: false }
    }
}

impl Written<'_> {
    #[inline(always)]
    pub fn number(&self) -> impl Iterator<Item = u8> {
        each_place(self.places).map(|at| self.text[at])
    }
}

impl Layout {
    /// `mask` has a `#` for each symbol. Gives nothing unless all is ASCII, and short enough.
    pub fn new(mask: &str, country: &str, trunk: &str) -> Option<Self> {
        let width = mask.matches('#').count();
        let bare = Mask::new(mask.replace(|c: char| c != '#' && !c.is_ascii_alphanumeric(), ""))?;
        let (international, prefixes) = match country {
            "" => (None, vec![String::new()]),
            _ => (
                Some(Mask::new(format!("+{country}{}", "#".repeat(width)))?),
                vec![country.into(), String::new(), trunk.into(), format!("00{country}")],
            ),
        };
        let prefixes = prefixes.iter().map(|prefix| packed(prefix.bytes())).collect();
        let usual = Mask::new(mask.into())?;
        Some(Self { width, usual, bare, international, prefixes })
    }

    /// Whether `value` ends in `number`, in whatever way it is written.
    #[inline(always)]
    pub fn ends_in(value: &[u8], number: &[u8]) -> bool {
        let mut symbols = value.iter().rev().filter(|byte| byte.is_ascii_alphanumeric());
        number.iter().rev().all(|each| symbols.next().is_some_and(|s| s.eq_ignore_ascii_case(each)))
    }

    /// How `value` is written, if it has a number's symbols, and at most a dialling prefix more.
    #[inline(always)]
    pub fn read<'a>(&self, value: &'a [u8]) -> Option<Written<'a>> {
        if !(self.width..=LONGEST).contains(&value.len()) {
            return None;
        }
        let (mut places, mut seen, mut count) = (0u64, 0, 0);
        for class in value.iter().rev().map(|byte| CLASSES[usize::from(*byte)]) {
            places = places << 1 | u64::from(class & SYMBOL);
            count += usize::from(class & SYMBOL);
            seen |= class;
        }
        let has_plus =
            value.iter().take(places.trailing_zeros() as usize).any(|byte| *byte == b'+');
        let prefix = packed((self.width..count).map(|_| {
            let symbol = value[places.trailing_zeros() as usize];
            places &= places - 1;
            symbol
        }));
        let is_known = match has_plus {
            true => prefix == self.prefixes[0],
            false => self.prefixes.contains(&prefix),
        };
        let own = Written { text: value, places, has_letters: seen & LETTER != 0 };
        (is_known && count >= self.width && seen & OTHER == 0).then_some(own)
    }

    /// Writes the bare `number` to `out`, and gives the length.
    #[inline(always)]
    pub fn write(
        &self,
        value: &[u8],
        own: Option<Written>,
        max_length: usize,
        number: &[u8],
        out: &mut [u8],
    ) -> usize {
        let is_alike = |own: &Written| {
            let alike = |(real, fake): (u8, &u8)| real.is_ascii_digit() == fake.is_ascii_digit();
            let has_letters = number.iter().fold(0, |bits, symbol| bits | symbol) >= b'@';
            !(own.has_letters || has_letters) || own.number().zip(number).all(alike)
        };
        let wanted = match (own.filter(is_alike), &self.international) {
            (Some(own), _) => own,
            (None, Some(international)) if value[0] == b'+' => international.written(),
            _ if value.iter().all(u8::is_ascii_digit) => self.bare.written(),
            _ => self.usual.written(),
        };
        let Written { text, places, .. } =
            if wanted.text.len() <= max_length { wanted } else { self.bare.written() };
        out[..text.len()].copy_from_slice(text);
        each_place(places).zip(number).for_each(|(at, symbol)| out[at] = *symbol);
        text.len()
    }
}
