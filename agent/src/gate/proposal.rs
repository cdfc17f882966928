//! What a tool says that it is about to do. The Host writes the card from this, never from the model's words.

use nightjar_store::{Attachment, json_column};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Permission;

/// An approved call is planned again, and runs only if it then proposes the very same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Proposal {
    /// Completes "wants to …".
    pub action: String,
    pub destination: Option<String>,
    /// The whole content.
    pub fields: Vec<Field>,
    pub attachments: Vec<Attachment>,
    /// If all are granted, nobody is asked. With none, it can only be approved once.
    pub permissions: Vec<Permission>,
}

json_column!(Proposal);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Field {
    pub name: String,
    pub value: String,
    /// The owner may replace it: it is the string argument of the same name.
    pub editable: bool,
}

/// Arguments that by custom say where something goes.
const DESTINATIONS: [&str; 6] = ["to", "recipient", "recipients", "channel", "url", "path"];

impl Proposal {
    pub fn new(action: impl Into<String>) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    /// For a tool of which only the arguments are known. Each is shown, and the strings can be edited.
    pub fn of_call(tool: &str, arguments: &Value) -> Self {
        let field = |(name, value): (&String, &Value)| Field {
            name: name.clone(),
            value: value.as_str().map_or_else(|| value.to_string(), Into::into),
            editable: value.is_string(),
        };
        let fields: Vec<_> = arguments.as_object().into_iter().flatten().map(field).collect();
        let destination = fields.iter().find(|field| DESTINATIONS.contains(&field.name.as_str()));
        Self { destination: destination.map(|field| field.value.clone()), fields, ..Self::new(format!("use {tool}")) }
    }

    #[must_use]
    pub fn to(self, destination: impl Into<String>) -> Self {
        Self { destination: Some(destination.into()), ..self }
    }

    #[must_use]
    pub fn showing(mut self, name: &str, value: impl Into<String>) -> Self {
        self.fields.push(Field { name: name.into(), value: value.into(), editable: false });
        self
    }

    #[must_use]
    pub fn needing(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.name == name).map(|field| field.value.as_str())
    }
}
