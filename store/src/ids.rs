use crate::id_type;

id_type!(SessionId);
id_type!(InputId);
id_type!(RunId);
id_type!(EntryId);

impl SessionId {
    /// The Bot's Session, which the first migration creates.
    pub const BOT: Self = Self(1);
}

impl RunId {
    /// Stands for the Run of an input that the Host took itself, such as a typed answer to a card.
    pub const HOST: Self = Self(0);
}
