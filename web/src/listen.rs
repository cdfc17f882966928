//! The sockets, and TLS on them. `axum::serve` would keep any number of connections, silent ones too, for ever.

use std::{
    fs, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    serve::Listener,
};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use nightjar_store::Home;
use rustix::net::sockopt;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{Settings, Tls};

/// For a handshake, for the head of the next request, and for a body that is not a file.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
/// More wait their turn. Each takes a descriptor, and the database and the channels need some too.
pub(crate) const MOST_CONNECTIONS: usize = 128;
const LARGEST_HEAD: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("`server.tls.{0}` cannot be read as a PEM file: {1}")]
    Pem(&'static str, rustls::pki_types::pem::Error),
    #[error("`server.tls` cannot be used: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Listeners {
    plain: TcpListener,
    local: SocketAddr,
    tls: Option<(TcpListener, Certificate)>,
}

impl Listeners {
    pub async fn bind(settings: &Settings, home: &Home) -> Result<Self, ListenError> {
        let bind = async |address: SocketAddr| {
            let bound = TcpListener::bind(address).await.and_then(|socket| Ok((socket.local_addr()?, socket)));
            bound.map_err(|cause| ListenError::Bind(address, cause))
        };
        let (local, socket) = bind(settings.listen).await?;
        let Some(Tls { certificate, key }) = &settings.tls else { return Ok(Self { plain: socket, local, tls: None }) };
        let files = Tls { certificate: home.path().join(certificate), key: home.path().join(key) };
        let (loaded, acceptor) = (modified(&files), acceptor(&files)?);
        let tls = (socket, Certificate { files, loaded, acceptor });
        // The certificate does not name this machine, so its own commands get a port of their own.
        let (local, plain) = bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
        Ok(Self { plain, local, tls: Some(tls) })
    }

    /// Where a client on this machine finds the Host.
    pub fn local_url(&self) -> String {
        let mut address = self.local;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}")
    }

    pub(crate) async fn serve(self, router: Router, stop: CancellationToken) {
        let plain = accept(self.plain, None, &router, &stop);
        let Some((socket, certificate)) = self.tls else { return plain.await };
        tokio::join!(plain, accept(socket, Some(certificate), &router, &stop));
    }
}

async fn accept(
    mut socket: TcpListener,
    mut certificate: Option<Certificate>,
    router: &Router,
    stop: &CancellationToken,
) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            (stream, peer) = Listener::accept(&mut socket), if open.len() < MOST_CONNECTIONS => {
                let acceptor = certificate.as_mut().map(Certificate::current);
                open.spawn(connect(stream, peer, acceptor, router.clone(), stop.clone()));
            }
            Some(_) = open.join_next() => {}
            () = stop.cancelled() => break,
        }
    }
    drop(socket);
    while open.join_next().await.is_some() {}
}

async fn connect(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    router: Router,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    // A peer that has vanished, or has stopped reading, must give up its place.
    let _ = sockopt::set_socket_keepalive(&stream, true);
    #[cfg(target_os = "linux")]
    let _ = sockopt::set_tcp_user_timeout(&stream, 120_000);
    let Some(tls) = tls else { return converse(stream, peer, router, stop).await };
    let handshake = stop.run_until_cancelled(tokio::time::timeout(PATIENCE, tls.accept(stream))).await;
    if let Some(Ok(Ok(stream))) = handshake {
        converse(stream, peer, router, stop).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
    stop: CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LARGEST_HEAD);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

fn acceptor(files: &Tls) -> Result<TlsAcceptor, ListenError> {
    let chain = CertificateDer::pem_file_iter(&files.certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| ListenError::Pem("certificate", cause))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(|cause| ListenError::Pem("key", cause))?;
    #[allow(deprecated, reason = "it takes the process's provider, which the Host has chosen")]
    let builder = rustls::ServerConfig::builder();
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
}

fn modified(files: &Tls) -> [Option<SystemTime>; 2] {
    [&files.certificate, &files.key].map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
}

struct Certificate {
    files: Tls,
    loaded: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

impl Certificate {
    /// Takes up a renewal.
    fn current(&mut self) -> TlsAcceptor {
        let now = modified(&self.files);
        if std::mem::replace(&mut self.loaded, now) != now {
            match acceptor(&self.files) {
                Ok(renewed) => self.acceptor = renewed,
                Err(error) => tracing::warn!(%error, "keeping the earlier certificate"),
            }
        }
        self.acceptor.clone()
    }
}
