//! What people and models write in a line or two.

use std::{
    net::{IpAddr, Ipv6Addr},
    sync::LazyLock,
};

use nightjar_agent::ranking::{Keywords, rank};
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardKind, Choice, NewCard, Scope, connection::RETURN_PATH},
    intake::{self, OwnerMessage},
};
use nightjar_scheduler::{Timing, zone};
use nightjar_store::{Route, Secret, Timestamp, history, inbox::Body, secret::redact, text::frame};
use nightjar_tools::web::is_public;

use super::{Scratch, fields, text};

/// However an address is spelled, nothing that the standard library knows as private is public. None is contacted.
pub fn address(input: &[u8], _: &Scratch) {
    let url = url::Url::parse(&text(input));
    match url.as_ref().ok().and_then(url::Url::host) {
        Some(url::Host::Ipv4(ip)) => {
            let is_private = ip.is_private() || ip.is_loopback() || ip.is_link_local() || ip.is_unspecified();
            assert!(!(is_public(ip.into()) && (is_private || ip.is_multicast() || ip.is_broadcast())));
            let bits = u128::from(ip.to_bits());
            for carrier in [0xffff << 32 | bits, 0x64_ff9b << 96 | bits, 0x2002 << 112 | bits << 80] {
                assert_eq!(is_public(Ipv6Addr::from_bits(carrier).into()), is_public(ip.into()));
            }
        }
        Some(url::Host::Ipv6(ip)) => {
            let is_private = ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local();
            assert!(!(is_public(IpAddr::V6(ip)) && (is_private || ip.is_unspecified() || ip.is_multicast())));
        }
        _ => {}
    }
}

/// Only a word of approval with the card's code approves, and no sign-in address is stored. `%` stands for the code.
pub fn card_answer(input: &[u8], scratch: &Scratch) {
    scratch.runtime.block_on(async {
        // Never committed.
        let mut tx = scratch.db.write().await.unwrap();
        let choices = vec![
            Choice::new("Approve once", Answer::Approve(Scope::Once)),
            Choice::new("Deny", Answer::Deny { reason: None }),
        ];
        let card = NewCard::new(CardKind::Approval, NewMessage::notice(Route::app(), "May I?"), choices);
        cards::raise(&mut tx, card).await.unwrap();
        let card = cards::open(&mut tx, None).await.unwrap().remove(0);
        let typed = text(input).replace('%', &card.code);
        let message = OwnerMessage {
            source_key: "typed".into(),
            route: Route::app(),
            sent_at: tx.now(),
            body: Body::text(&typed),
        };
        let input = intake::accept(&mut tx, message).await.unwrap();
        if let Some(Answer::Approve(_)) = cards::get(&mut tx, card.id).await.unwrap().unwrap().answer {
            let (typed, code) = (typed.to_lowercase(), card.code.to_lowercase());
            let word = typed.replacen(&code, "", 1).replace(|c: char| !c.is_alphanumeric(), "");
            let approving = ["yes", "y", "ok", "okay", "approve", "approved", "approveonce", "1"];
            assert!(typed.contains(&code) && approving.contains(&word.trim_start_matches('0')), "{typed:?} approved");
        }
        let stored = sqlx::query_scalar("SELECT body ->> 'text' FROM inputs WHERE id = ?").bind(input);
        let stored: Option<String> = stored.fetch_one(tx.conn()).await.unwrap();
        assert!(!stored.unwrap_or_default().contains(&format!("{RETURN_PATH}?")));
    });
}

/// Somebody else's text cannot leave its frame, carry a secret, hide characters in a card, or lead out of a folder.
pub fn data_text(input: &[u8], _: &Scratch) {
    static KEY: LazyLock<Secret> = LazyLock::new(|| Secret::new("sk-fuzz-0123456789"));
    let [label, data] = fields(input).map(|field| field.replace('%', KEY.expose()));
    let framed = frame(&label, &data);
    let (opening, rest) = framed.split_once('\n').unwrap();
    let tag = opening[1..].split([' ', '>']).next().unwrap();
    assert_eq!(opening.matches(['<', '>']).count(), 2);
    assert_eq!(rest.strip_suffix(&format!("\n</{tag}>")), Some(&*data));

    assert!(!redact(&data).contains(KEY.expose()));
    assert!(data.contains(KEY.expose()) || redact(&data) == data);
    assert!(!cards::visible(&data).contains(['\u{202E}', '\u{200B}', '\u{1B}', '\r']));

    let name = nightjar_channels::safe_name(&label);
    assert!((1..=200).contains(&name.len()) && !name.starts_with(['.', '-']), "{name:?}");
    assert!(name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)), "{name:?}");
}

/// Any text is a query: none of it is syntax to the index, and a tool's name finds that tool first.
pub fn history_query(input: &[u8], scratch: &Scratch) {
    let query = text(input);
    assert!(history::terms(&query).iter().all(|term| !term.is_empty() && !term.contains('"')));
    let search = async { history::search(&mut scratch.db.read().await.unwrap(), &query, None, 5).await };
    scratch.runtime.block_on(search).unwrap();

    let tools = [("other tool", Keywords::new("other tool", &query)), ("wanted", Keywords::new("wanted", ""))];
    assert_eq!(rank(&format!("wanted {query}"), &tools, |(_, keywords)| keywords, 1)[0].0, "wanted");
}

/// A due time is later than now, is not skipped by asking just before it, and is the same once it has been stored.
pub fn schedule_time(input: &[u8], _: &Scratch) {
    let [when, zone, seconds, hours] = fields(input);
    let zone = zone::parse(&zone).unwrap_or(chrono_tz::Europe::Berlin);
    // From 2027 on.
    let now = Timestamp(1_798_761_600_000 + i64::from(seconds.trim().parse::<u32>().unwrap_or(0) % (1 << 30)) * 1000);
    let every = Timing::every(&when, now);
    let limited = Timing::every(&when, now).and_then(|every| every.within(&hours));
    for timing in
        [Timing::at(&when, now, zone), Timing::after(&when, now), Timing::cron(&when), every, limited].iter().flatten()
    {
        assert!(!timing.describe(zone).is_empty());
        let stored: Timing = serde_json::from_str(&serde_json::to_string(timing).unwrap()).unwrap();
        let due = timing.next(now, zone);
        assert_eq!(stored.next(now, zone), due, "{timing:?}");
        let Some(due) = due else { continue };
        assert!(due > now);
        assert_eq!(timing.next(Timestamp(due.0 - 1), zone), Some(due), "{timing:?}");
    }
}
