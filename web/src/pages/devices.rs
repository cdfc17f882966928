use askama::Template;
use axum::{Extension, extract::State};

use super::{Page, framed, wording::Time};
use crate::{
    App,
    auth::Caller,
    devices::{self, Device},
    settings::is_loopback,
};

#[derive(Template)]
#[template(path = "devices.html")]
struct View {
    devices: Vec<Device>,
    is_local_only: bool,
}

pub(super) async fn page(State(app): State<App>, caller: Extension<Caller>) -> Page {
    let devices = devices::list(State(app.clone()), caller).await?.0;
    let is_local_only = app.door.public_url.as_ref().is_none_or(is_loopback);
    framed(&app, "Devices", "Devices", View { devices, is_local_only }.render()).await
}
