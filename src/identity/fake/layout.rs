//! Writes a fake number the way that the real one was written.

/// No number is written with more characters.
pub const LONGEST: usize = 48;

/// How the numbers of one kind and locale are written.
pub struct Layout {
    /// How many letters and digits a number has.
    pub width: usize,
    usual: Pattern,
    /// With no punctuation.
    bare: Pattern,
    /// With a plus sign and the country's code.
    international: Option<Pattern>,
    /// What may be dialled in front of a phone number. The first is the only one after a plus.
    prefixes: Vec<Vec<u8>>,
}

/// Some text, and the places in it that are for symbols.
#[derive(Clone, Copy)]
pub struct Pattern {
    text: [u8; LONGEST],
    len: usize,
    places: [u8; LONGEST],
    count: usize,
}

impl Pattern {
    #[inline(always)]
    fn new(written: &[u8], is_place: impl Fn(u8) -> bool) -> Option<Self> {
        let (mut text, mut places, mut count) = ([0; LONGEST], [0; LONGEST], 0);
        text.get_mut(..written.len())?.copy_from_slice(written);
        for (at, byte) in written.iter().enumerate() {
            places[count] = at as u8;
            count += usize::from(is_place(*byte));
        }
        Some(Self { text, len: written.len(), places, count })
    }

    #[inline(always)]
    fn symbols(&self) -> impl DoubleEndedIterator<Item = u8> + ExactSizeIterator + Clone {
        self.places[..self.count].iter().map(|at| self.text[usize::from(*at)])
    }

    /// The last `width` symbols, of which there must be so many.
    #[inline(always)]
    pub fn number(&self, width: usize) -> impl Iterator<Item = u8> {
        self.symbols().skip(self.count - width)
    }

    #[inline(always)]
    fn fill(&self, width: usize, out: &mut [u8]) -> usize {
        let number: [u8; LONGEST] = *out.first_chunk().expect("there is room for any number");
        out[..LONGEST].copy_from_slice(&self.text);
        for (at, symbol) in self.places[self.count - width..self.count].iter().zip(number) {
            out[usize::from(*at)] = symbol;
        }
        self.len
    }
}

impl Layout {
    /// `mask` has a `#` for each symbol. Gives nothing unless all is ASCII, and short enough.
    pub fn new(mask: &str, country: &str, trunk: &str) -> Option<Self> {
        let pattern = |mask: String| {
            Pattern::new(mask.as_bytes(), |byte| byte == b'#').filter(|_| mask.is_ascii())
        };
        let usual = pattern(mask.into())?;
        let bare = pattern(mask.replace(|c: char| c != '#' && !c.is_ascii_alphanumeric(), ""))?;
        let (international, prefixes) = match country {
            "" => (None, vec![String::new()]),
            _ => (
                Some(pattern(format!("+{country}{}", "#".repeat(usual.count)))?),
                vec![country.into(), String::new(), trunk.into(), format!("00{country}")],
            ),
        };
        let prefixes = prefixes.into_iter().map(String::into_bytes).collect();
        Some(Self { width: usual.count, usual, bare, international, prefixes })
    }

    /// Whether `value` ends in `number`, in whatever way it is written.
    #[inline(always)]
    pub fn ends_in(value: &[u8], number: &[u8]) -> bool {
        let mut symbols = value.iter().rev().filter(|byte| byte.is_ascii_alphanumeric());
        number.iter().rev().all(|each| symbols.next().is_some_and(|s| s.eq_ignore_ascii_case(each)))
    }

    /// How `value` is written, if it has a number's symbols, and at most a dialling prefix more.
    #[inline(always)]
    pub fn read(&self, value: &[u8]) -> Option<Pattern> {
        let is_plain = |byte: &u8| {
            byte.is_ascii_alphanumeric() | matches!(byte, b' ' | b'(' | b')' | b'+' | b'-'..=b'/')
        };
        if value.len() < self.width || !value.iter().all(is_plain) {
            return None;
        }
        let own = Pattern::new(value, |byte| byte.is_ascii_alphanumeric())?;
        let prefix = own.symbols().take(own.count.checked_sub(self.width)?);
        let has_plus = value[..usize::from(own.places[0])].contains(&b'+');
        let known = if has_plus { &self.prefixes[..1] } else { &self.prefixes };
        known.iter().any(|each| prefix.clone().eq(each.iter().copied())).then_some(own)
    }

    /// Replaces the bare number at the start of `out` by its written form, and gives its length.
    #[inline(always)]
    pub fn write(
        &self,
        value: &[u8],
        own: Option<&Pattern>,
        max_length: usize,
        out: &mut [u8],
    ) -> usize {
        let is_alike = |own: &&Pattern| {
            let mut pairs = own.number(self.width).zip(out.iter());
            pairs.all(|(real, fake)| real.is_ascii_digit() == fake.is_ascii_digit())
        };
        let wanted = match (own.filter(is_alike), &self.international) {
            (Some(own), _) => own,
            (None, Some(international)) if value[0] == b'+' => international,
            _ if value.iter().all(u8::is_ascii_digit) => &self.bare,
            _ => &self.usual,
        };
        if wanted.len <= max_length { wanted } else { &self.bare }.fill(self.width, out)
    }
}
