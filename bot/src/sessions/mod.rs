//! The Bot's tools for workers and other Sessions.

mod delegate;
mod manage;

use std::sync::Arc;

use nightjar_agent::{Call, Tool, ToolError};
use nightjar_store::SessionId;
use nightjar_workers::{Publish, Worker, Workers, worker};

pub(crate) fn listed(workers: &Workers) -> [Arc<dyn Tool>; 3] {
    use delegate::{Create, Send, Stop};
    [Arc::new(Create(workers.clone())), Arc::new(Send(workers.clone())), Arc::new(Stop(workers.clone()))]
}

pub(crate) fn on_demand(workers: &Workers) -> [Arc<dyn Tool>; 4] {
    use manage::{List, Manage, Read};
    [
        Arc::new(List(workers.clone())),
        Arc::new(Read(workers.clone())),
        Arc::new(Manage(workers.clone())),
        Arc::new(Publish(workers.clone())),
    ]
}

/// Any Session but the caller's own.
async fn other(workers: &Workers, call: &Call, id: SessionId) -> Result<Worker, ToolError> {
    if id == call.session.id {
        return Err(ToolError::failed("that is your own Session"));
    }
    Ok(worker::find(&mut *workers.db.read().await?, id).await?)
}

/// A worker of the caller's.
async fn own(workers: &Workers, call: &Call, id: SessionId) -> Result<Worker, ToolError> {
    let worker = other(workers, call, id).await?;
    let is_own = worker.parent_session_id == Some(call.session.id);
    is_own.then_some(worker).ok_or_else(|| ToolError::Failed(format!("Session {id} is not a worker of yours")))
}
