//! Reading what the owner hands over, which may be endless or bottomless.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, Read},
    path::Path,
};

use nightjar_store::text::decode;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const DEEPEST: u8 = 100;

/// All of it, unless that is more than `largest` bytes.
pub(crate) fn text(from: impl Read, largest: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    from.take(largest as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > largest {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it has more than {largest} bytes")));
    }
    decode(&bytes)
}

pub(crate) fn file(path: &Path, largest: usize) -> io::Result<String> {
    text(File::open(path)?, largest)
}

/// The next line of standard input, trimmed. `None` at its end.
pub(crate) fn line(largest: usize) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    let read = io::stdin().lock().take(largest as u64 + 1).read_until(b'\n', &mut bytes)?;
    let line = text(bytes.strip_suffix(b"\n").unwrap_or(&bytes), largest)?;
    Ok((read > 0).then(|| line.trim().into()))
}

/// JSON, also with comments and trailing commas.
pub(crate) fn json5(text: &str) -> Result<Value, json5::Error> {
    Within(DEEPEST).deserialize(&mut json5::Deserializer::from_str(text))?;
    json5::from_str(text)
}

/// Accepts a value of at most this many levels. The parser itself would recurse until its stack overflows.
#[derive(Clone, Copy)]
struct Within(u8);

impl Within {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        self.0.checked_sub(1).map(Self).ok_or_else(|| E::custom(format!("it is nested more than {DEEPEST} deep")))
    }
}

impl<'de> DeserializeSeed<'de> for Within {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?))*) => {$(
        fn $visit<E>(self, $(_: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Within {
    type Value = ();

    accept! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.deeper::<A::Error>()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let inner = self.deeper::<A::Error>()?;
        while fields.next_key::<String>()?.is_some() {
            fields.next_value_seed(inner)?;
        }
        Ok(())
    }
}
