use std::time::Duration;

use serde::Deserialize;

use super::Permission;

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

impl TryFrom<String> for Rule {
    type Error = &'static str;

    fn try_from(rule: String) -> Result<Self, Self::Error> {
        let (kind, subject) = rule.split_once(':').ok_or("a rule reads kind:subject, such as tool:mail__send")?;
        Ok(Self(format!("{}:{}", kind.trim().to_lowercase(), subject.trim())))
    }
}

impl Rule {
    fn matches(&self, permission: &Permission) -> bool {
        wildmatch::WildMatchPattern::<'*', '\0'>::new(&self.0).matches(permission.as_str())
    }

    /// When allowing, `*` stands for nothing that could start another command or climb out of a folder.
    fn covers(&self, permission: &Permission) -> bool {
        let escapes = |text: &str| text.matches(|c| ";&|$`<>()\n\r".contains(c)).count() + text.matches("..").count();
        self.matches(permission) && (self.0.ends_with(":*") || escapes(permission.as_str()) == escapes(&self.0))
    }
}

impl Settings {
    pub(crate) fn denying(&self, permission: &Permission) -> Option<&str> {
        self.deny.iter().find(|rule| rule.matches(permission)).map(|rule| rule.0.as_str())
    }

    pub(crate) fn asks(&self, permission: &Permission) -> bool {
        self.ask.iter().any(|rule| rule.matches(permission))
    }

    pub(crate) fn allowing(&self, permission: &Permission) -> Option<&str> {
        self.allow.iter().find(|rule| rule.covers(permission)).map(|rule| rule.0.as_str())
    }
}
