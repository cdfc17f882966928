use std::time::Duration;

use serde::{Deserialize, de::value::StringDeserializer};
use wildmatch::WildMatchPattern;

use super::{Kind, Permission};

/// `[approvals]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    #[serde(with = "humantime_serde")]
    pub(crate) expire_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { allow: Vec::new(), ask: Vec::new(), deny: Vec::new(), expire_after: Duration::from_secs(24 * 3600) }
    }
}

/// A permission in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Rule(String);

type Pattern = WildMatchPattern<'*', '\0'>;

/// A rule that can never match is refused: as a `deny`, it would only seem to protect.
impl TryFrom<String> for Rule {
    type Error = serde::de::value::Error;

    fn try_from(rule: String) -> Result<Self, Self::Error> {
        let wrong = <Self::Error as serde::de::Error>::custom;
        let (kind, subject) =
            rule.split_once(':').ok_or_else(|| wrong("a rule reads kind:subject, such as tool:mail__send"))?;
        let kind = Kind::deserialize(StringDeserializer::<Self::Error>::new(kind.trim().to_lowercase()))?;
        match (kind, subject.trim()) {
            (_, "") => Err(wrong("a rule needs a subject after its colon; * stands for any")),
            (Kind::Site, site) if site.contains('/') => Err(wrong("a site is a host name, as in site:example.com")),
            (Kind::Site, site) => Ok(Self(format!("{kind}:{}", site.to_lowercase()))),
            (_, subject) => Ok(Self(format!("{kind}:{subject}"))),
        }
    }
}

impl Rule {
    /// When restricting, letter case is no way round a rule.
    fn catches(&self, permission: &Permission) -> bool {
        Pattern::new_case_insensitive(&self.0).matches(permission.as_str())
    }

    /// When allowing, `*` stands for nothing that could start another command or climb out of a folder.
    fn covers(&self, permission: &Permission) -> bool {
        let escapes = |text: &str| text.matches(|c| ";&|$`<>()\n\r".contains(c)).count() + text.matches("..").count();
        let is_whole_subject = self.0.split_once(':').is_some_and(|(_, subject)| subject == "*");
        Pattern::new(&self.0).matches(permission.as_str())
            && (is_whole_subject || escapes(permission.as_str()) == escapes(&self.0))
    }
}

impl Settings {
    /// The rule that forbids it, in words.
    pub fn denying(&self, permission: &Permission) -> Option<String> {
        self.deny.iter().find(|rule| rule.catches(permission)).map(|rule| format!("the rule deny = \"{}\"", rule.0))
    }

    pub(crate) fn asks(&self, permission: &Permission) -> bool {
        self.ask.iter().any(|rule| rule.catches(permission))
    }

    pub(crate) fn allowing(&self, permission: &Permission) -> Option<String> {
        self.allow.iter().find(|rule| rule.covers(permission)).map(|rule| format!("the rule allow = \"{}\"", rule.0))
    }
}
