//! Connection cards. The owner signs in elsewhere, and the address at which they arrive is for the Host alone.

use nightjar_store::{Conn, Result, SessionId, Topic, Tx, inbox::Body};

use super::{
    Answer, CardId, CardState, NewCard,
    answer::{close, tell_session},
};

/// A sign-in has been answered.
pub const ANSWERED: Topic = Topic("sign-ins");

/// Where an authorisation server sends the browser. No other program's address looks like it.
pub const RETURN_PATH: &str = "/oauth/nightjar-signed-in";

/// The first line of such a card.
pub const HEADING: &str = "Connection needed";

const IN_ITS_PLACE: &str = "[a sign-in address, which the Host has taken]";

#[derive(Clone, sqlx::FromRow)]
pub struct SignIn {
    pub card_id: CardId,
    pub server: String,
    /// What is needed to finish it. It is handed out once.
    pub pending: Option<String>,
    /// The query of the address at which the owner arrived.
    pub reply: String,
}

/// `state` is the value by which the reply will be known.
pub async fn raise(tx: &mut Tx, card: NewCard, server: &str, state: &str, pending: &str) -> Result<CardId> {
    let id = super::raise(tx, card).await?;
    let sql = "INSERT INTO sign_ins (card_id, server, state, pending) VALUES (?, ?, ?, ?)";
    sqlx::query(sql).bind(id).bind(server).bind(state).bind(pending).execute(tx.conn()).await?;
    Ok(id)
}

/// The open cards for a server, of one Session or of all.
pub async fn open(conn: &mut Conn, server: &str, session: Option<SessionId>) -> Result<Vec<CardId>> {
    let sql = "SELECT id FROM sign_ins JOIN cards ON id = card_id
               WHERE cards.state = 'open' AND server = ? AND session_id = coalesce(?, session_id)";
    Ok(sqlx::query_scalar(sql).bind(server).bind(session).fetch_all(conn).await?)
}

/// Returns whether an open card was waiting for this query.
pub async fn take_reply(tx: &mut Tx, query: &str) -> Result<bool> {
    let state = query.split('&').find_map(|pair| pair.strip_prefix("state="));
    let sql = "UPDATE sign_ins SET reply = coalesce(reply, ?)
               WHERE state = ? AND (SELECT state FROM cards WHERE id = card_id) = 'open'";
    let taken = sqlx::query(sql).bind(query).bind(state).execute(tx.conn()).await?.rows_affected() > 0;
    tx.announce(ANSWERED);
    Ok(taken)
}

/// Cuts every such address out of a message, wherever it stands and whether or not a card waits, and returns their
/// queries. Nothing else is taken, so a waiting card never swallows chat.
pub(crate) fn cut_replies(body: &mut Body) -> Vec<String> {
    // A reply to the card quotes its link, with which somebody could connect an account of their own.
    for quote in body.data.iter_mut().filter(|data| data.text.starts_with(HEADING)) {
        quote.text.truncate(quote.text.find("\nhttp").unwrap_or(quote.text.len()));
    }
    let (mut queries, mark) = (Vec::new(), format!("{RETURN_PATH}?"));
    for text in body.data.iter_mut().map(|data| &mut data.text).chain([&mut body.text]) {
        while let Some(at) = text.find(&mark) {
            let start = text[..at].trim_end_matches(|c: char| !c.is_whitespace()).len();
            let end = text[at..].find(char::is_whitespace).map_or(text.len(), |length| at + length);
            let query = text[at + mark.len()..end].split(['#', '>', '|', ')', '"', '`']).next().unwrap_or_default();
            queries.push(query.trim_end_matches(['.', ',']).replace("&amp;", "&"));
            text.replace_range(start..end, IN_ITS_PLACE);
        }
    }
    queries
}

/// Whether the message said nothing else.
pub(crate) fn was_only_a_reply(body: &Body) -> bool {
    body.text.trim() == IN_ITS_PLACE && body.attachments.is_empty()
}

pub async fn answered(conn: &mut Conn) -> Result<Vec<SignIn>> {
    Ok(sqlx::query_as("SELECT * FROM sign_ins WHERE reply IS NOT NULL").fetch_all(conn).await?)
}

/// A code that is presented twice can revoke what it was first exchanged for.
pub async fn spend(tx: &mut Tx, card: CardId) -> Result<()> {
    sqlx::query("UPDATE sign_ins SET pending = NULL WHERE card_id = ?").bind(card).execute(tx.conn()).await?;
    Ok(())
}

/// Success closes every card for that server, and the work behind each goes on.
pub async fn finish(tx: &mut Tx, sign_in: &SignIn, outcome: Result<(), String>) -> Result<()> {
    let server = &sign_in.server;
    let (cards, state, news) = match outcome {
        Ok(()) => {
            let news = format!("The owner has connected {server}. Go on with the work that was waiting for this:");
            (open(tx, server, None).await?, CardState::Answered, news)
        }
        Err(why) => {
            super::set_outcome(tx, sign_in.card_id, &format!("Signing in failed: {why}")).await?;
            let news = format!("Signing in to {server} failed, and the card says why. Another call gives a new link:");
            (vec![sign_in.card_id], CardState::Withdrawn, news)
        }
    };
    for id in cards {
        let Some(card) = super::get(tx, id).await? else { continue };
        if close(tx, id, state, Some((&Answer::Text("Connected".into()), card.route.channel))).await? {
            tell_session(tx, &card, news.clone(), &card.route).await?;
        }
    }
    let sql = "DELETE FROM sign_ins WHERE (SELECT state FROM cards WHERE id = card_id) != 'open'";
    sqlx::query(sql).execute(tx.conn()).await?;
    Ok(())
}
