//! What is known about the owner's chats without connecting.

use nightjar_store::{ChannelName, Conn, Result, Route, Tx};

use crate::Settings;

impl Settings {
    /// Telegram's private chat has its user's id. The other platforms must be asked for theirs.
    pub fn configured_route(&self) -> Option<Route> {
        Some(Route::new(ChannelName::Telegram, &self.telegram.as_ref()?.owner()?.0))
    }
}

/// The private chats that pairing or connecting has found.
pub async fn known_routes(conn: &mut Conn) -> Result<Vec<Route>> {
    let sql = "SELECT channel, user_id AS chat, NULL AS thread FROM paired_owners WHERE channel = 'telegram'
               UNION ALL SELECT channel, chat, NULL FROM owner_chats";
    Ok(sqlx::query_as(sql).fetch_all(conn).await?)
}

/// Makes each chat new to the Host, so that its history is read only from the next start on.
pub async fn skip_history(tx: &mut Tx) -> Result<()> {
    sqlx::query("DELETE FROM owner_chats").execute(tx.conn()).await?;
    Ok(())
}
