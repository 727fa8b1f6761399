//! Keyed tokens, the encryption of the vault, and the search for checksummed numbers. All
//! cryptography is the libraries'.

pub mod checksummed;
pub mod fake;
mod sealing;
mod tokens;

pub use sealing::{Key, Nonce, seal, unseal};
pub use tokens::{Ids, Tokenizer};
