//! Thrift's compact protocol, in which Parquet stores its footer and the header of each page.

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// The format nests less deeply, and a damaged file must not overflow the stack.
const MOST_DEPTH: u32 = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Byte(u8),
    I16(i64),
    I32(i64),
    I64(i64),
    Double([u8; 8]),
    Binary(Vec<u8>),
    List(Vec<Value>),
    /// The fields, with their numbers.
    Struct(Vec<(i64, Value)>),
}

impl Value {
    /// Takes a struct off the front of `bytes`.
    pub fn parse(bytes: &mut &[u8]) -> Option<Self> {
        Self::parse_as(STRUCT, bytes, MOST_DEPTH)
    }

    fn parse_as(kind: u8, bytes: &mut &[u8], depth: u32) -> Option<Self> {
        let depth = depth.checked_sub(1)?;
        Some(match kind {
            TRUE | FALSE => Self::Bool(*bytes.split_off_first()? == TRUE),
            BYTE => Self::Byte(*bytes.split_off_first()?),
            I16 => Self::I16(signed(bytes)?),
            I32 => Self::I32(signed(bytes)?),
            I64 => Self::I64(signed(bytes)?),
            DOUBLE => Self::Double(bytes.split_off(..8)?.try_into().ok()?),
            BINARY => {
                let len = varint(bytes)?.try_into().ok()?;
                Self::Binary(bytes.split_off(..len)?.to_vec())
            }
            LIST => {
                let head = *bytes.split_off_first()?;
                let len = if head >> 4 == 15 { varint(bytes)? } else { (head >> 4).into() };
                let items = (0..len).map(|_| Self::parse_as(head & 15, bytes, depth));
                Self::List(items.collect::<Option<_>>()?)
            }
            STRUCT => {
                let (mut fields, mut number) = (Vec::new(), 0i64);
                while let head @ 1.. = *bytes.split_off_first()? {
                    number = match head >> 4 {
                        0 => signed(bytes)?,
                        step => number.checked_add(step.into())?,
                    };
                    let value = match head & 15 {
                        kind @ (TRUE | FALSE) => Self::Bool(kind == TRUE),
                        kind => Self::parse_as(kind, bytes, depth)?,
                    };
                    fields.push((number, value));
                }
                Self::Struct(fields)
            }
            _ => return None,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(_) => out.push(self.kind()),
            Self::Byte(byte) => out.push(*byte),
            Self::I16(number) | Self::I32(number) | Self::I64(number) => put_signed(*number, out),
            Self::Double(bytes) => out.extend(bytes),
            Self::Binary(bytes) => {
                put_varint(bytes.len() as u64, out);
                out.extend(bytes);
            }
            Self::List(items) => {
                out.push(
                    (items.len().min(15) as u8) << 4 | items.first().map_or(STRUCT, Self::kind),
                );
                if items.len() >= 15 {
                    put_varint(items.len() as u64, out);
                }
                items.iter().for_each(|item| item.write(out));
            }
            Self::Struct(fields) => {
                let mut last = 0;
                for (number, value) in fields {
                    if let step @ 1..16 = number.wrapping_sub(std::mem::replace(&mut last, *number))
                    {
                        out.push((step as u8) << 4 | value.kind());
                    } else {
                        out.push(value.kind());
                        put_signed(*number, out);
                    }
                    if !matches!(value, Self::Bool(_)) {
                        value.write(out);
                    }
                }
                out.push(0);
            }
        }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Bool(true) => TRUE,
            Self::Bool(false) => FALSE,
            Self::Byte(_) => BYTE,
            Self::I16(_) => I16,
            Self::I32(_) => I32,
            Self::I64(_) => I64,
            Self::Double(_) => DOUBLE,
            Self::Binary(_) => BINARY,
            Self::List(_) => LIST,
            Self::Struct(_) => STRUCT,
        }
    }

    pub fn field(&self, number: i64) -> Option<&Self> {
        let Self::Struct(fields) = self else { return None };
        fields.iter().find(|field| field.0 == number).map(|field| &field.1)
    }

    /// Replaces a field that the struct has.
    pub fn set(&mut self, number: i64, value: Self) {
        if let Self::Struct(fields) = self
            && let Some(field) = fields.iter_mut().find(|field| field.0 == number)
        {
            field.1 = value;
        }
    }

    pub fn integer(&self, number: i64) -> Option<i64> {
        match self.field(number)? {
            Self::I16(found) | Self::I32(found) | Self::I64(found) => Some(*found),
            _ => None,
        }
    }

    /// A field that counts rows, values or bytes in 32 bits.
    pub fn count(&self, number: i64) -> Option<usize> {
        u32::try_from(self.integer(number)?).ok().map(|count| count as usize)
    }

    pub fn binary(&self, number: i64) -> Option<&[u8]> {
        if let Self::Binary(bytes) = self.field(number)? { Some(bytes) } else { None }
    }

    pub fn list(&self, number: i64) -> Option<&[Self]> {
        if let Self::List(items) = self.field(number)? { Some(items) } else { None }
    }
}

/// Takes a number of seven bits a byte off the front of `bytes`.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn signed(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn put_signed(number: i64, out: &mut Vec<u8>) {
    put_varint((number << 1 ^ number >> 63) as u64, out);
}
