//! The loopback server that stand-ins are built on.

use std::{io, net::SocketAddr, sync::Mutex};

use axum::{Router, body::Body, extract::DefaultBodyLimit, response::Response, serve::ListenerExt};
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Server {
    router: Router,
    /// Bound but not listening: it keeps the port, and refuses connections, while the server is down.
    reservation: TcpSocket,
    up: Mutex<Option<DropGuard>>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let reservation = bind(([127, 0, 0, 1], 0).into(), false);
        reservation.set_reuseport(true).unwrap();
        let server = Self { router: router.layer(DefaultBodyLimit::disable()), reservation, up: Mutex::default() };
        server.come_up();
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.reservation.local_addr().unwrap())
    }

    /// Refuses new connections, and closes each open one once it is idle.
    pub fn go_down(&self) {
        self.up.lock().unwrap().take();
    }

    pub fn come_up(&self) {
        let listener = bind(self.reservation.local_addr().unwrap(), true).listen(1024).unwrap();
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
        let down = CancellationToken::new();
        let serving = axum::serve(listener, self.router.clone()).with_graceful_shutdown(down.clone().cancelled_owned());
        tokio::spawn(serving.into_future());
        *self.up.lock().unwrap() = Some(down.drop_guard());
    }
}

fn bind(address: SocketAddr, shared: bool) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(shared).unwrap();
    socket.bind(address).unwrap();
    socket
}

/// Closes the connection instead of answering.
pub fn hang_up() -> Response {
    let broken = futures_util::stream::iter([Err::<Vec<u8>, _>(io::Error::other("hung up"))]);
    Response::new(Body::from_stream(broken))
}
