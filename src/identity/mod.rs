//! Keyed tokens, the encryption of the vault, and the search for identifiers in text. All
//! cryptography is the libraries'.

pub mod fake;
mod sealing;
pub mod spans;
mod tokens;

pub use sealing::{Key, Nonce, seal, unseal};
pub use tokens::{Ids, Tokenizer};
