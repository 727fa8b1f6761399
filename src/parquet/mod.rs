//! Parquet's dictionary pages to narrow columns, and narrow columns to Parquet.
//!
//! Polars reads and writes whatever is not handled here, and decides the logical type of every
//! column. The numbers of fields and of variants are those of the format's `parquet.thrift`.

mod checksum;
mod chunk;
mod footer;
mod hybrid;
mod pages;
mod read;
mod thrift;
mod write;

pub use footer::Files;
pub use read::Reader;
pub use write::Writer;

use crate::{Error, Result};

const MAGIC: &[u8; 4] = b"PAR1";

mod physical {
    pub const BOOLEAN: i64 = 0;
    pub const INT32: i64 = 1;
    pub const INT64: i64 = 2;
    pub const FLOAT: i64 = 4;
    pub const DOUBLE: i64 = 5;
    pub const BYTE_ARRAY: i64 = 6;
}

mod repetition {
    pub const REQUIRED: i64 = 0;
    pub const OPTIONAL: i64 = 1;
}

mod encoding {
    pub const PLAIN: i64 = 0;
    pub const PLAIN_DICTIONARY: i64 = 2;
    pub const RLE: i64 = 3;
    pub const RLE_DICTIONARY: i64 = 8;
}

mod codec {
    pub const UNCOMPRESSED: i64 = 0;
    pub const SNAPPY: i64 = 1;
    pub const ZSTD: i64 = 6;
}

mod page_type {
    pub const DATA: i64 = 0;
    pub const DICTIONARY: i64 = 2;
    pub const DATA_V2: i64 = 3;
}

/// Takes what was found in a file, where `None` means that its bytes break the format.
fn intact<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(|| Error::Invalid("it is damaged".into()))
}
