//! Real `curl` against an HTTPS server on loopback: directly, through the broker, and through mitmproxy if it is there.

use std::{convert::Infallible, fs, path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
    time::Instant,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, pki_types::PrivateKeyDer},
};

use crate::{
    figures::{Figures, percentile_ms},
    gateway::Workstation,
    process::{Process, eventually, stdout_of},
    rig::Rig,
};

const REQUESTS: usize = 300;
const CHUNK_BYTES: usize = 250_000;
const CHUNKS: u32 = 4000;
/// Between chunks, on a link of one gigabit a second.
const GIGABIT_PAUSE: Duration = Duration::from_millis(2);

pub async fn measure(rig: &Rig, figures: &mut Figures) -> Result<()> {
    let (ca, secret) = (rig.folder.path().join("broker-ca.pem"), rig.folder.path().join("broker-secret"));
    let url = serve(&ca).await?;
    let station = Workstation::enroll(rig, "broker").await?;
    let mut gateway = station.start().await?;
    fs::write(&secret, countersign_record::Id::random().to_string())?;
    let mut add =
        station.command(&["credential", "add", "api", "--bearer", "--url", &url, "--broker", "--ca"]);
    stdout_of(add.arg(&ca).stdin(fs::File::open(secret)?).output().await?)?;
    station.run(&["allow", "curl", "--for", "1h"]).await?;
    figures.set("broker_fsync_ms", station.time_syncs().await?);

    let direct = time("direct", &url, || curl(&ca, ""), figures).await?;
    let idle = gateway.resident_mib()?;
    let (brokered, peak) =
        gateway.peak_mib(time("broker", &url, || station.command(&["run", "--", "curl"]), figures)).await?;
    figures.set("broker_download_added_mib", peak - idle);
    compare("broker", brokered, direct, figures);
    gateway.stop().await?;

    let (folder, port) =
        (rig.folder.path().join("mitmproxy"), TcpListener::bind("127.0.0.1:0").await?.local_addr()?.port());
    let mut mitmproxy = Command::new("mitmdump");
    mitmproxy.args([
        "--quiet",
        "--listen-host=127.0.0.1",
        &format!("--listen-port={port}"),
        "--set=stream_large_bodies=1m",
    ]);
    mitmproxy.args([
        format!("--set=confdir={}", folder.display()),
        format!("--set=ssl_verify_upstream_trusted_ca={}", ca.display()),
    ]);
    let Ok(mut mitmproxy) = Process::spawn(mitmproxy.stdout(Stdio::null()).kill_on_drop(true)) else {
        eprintln!("mitmdump is not on the PATH, so it is not measured.");
        return Ok(());
    };
    eventually("mitmproxy", async || Ok(TcpStream::connect(("127.0.0.1", port)).await.is_ok())).await?;
    let (trusted, proxy) = (folder.join("mitmproxy-ca-cert.pem"), format!("http://127.0.0.1:{port}"));
    compare("mitmproxy", time("mitmproxy", &url, || curl(&trusted, &proxy), figures).await?, direct, figures);
    mitmproxy.stop().await
}

fn compare(way: &str, [ms, loopback, gigabit]: [f64; 3], direct: [f64; 3], figures: &mut Figures) {
    figures.set(&format!("{way}_added_ms"), ms - direct[0]);
    figures.set(&format!("{way}_download_ratio"), loopback / direct[1]);
    figures.set(&format!("{way}_gigabit_download_ratio"), gigabit / direct[2]);
}

fn curl(trusted: &Path, proxy: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--noproxy", "", "--proxy", proxy, "--cacert"]).arg(trusted);
    curl
}

/// The median request on a kept connection in ms, and a download's MB a second on loopback and on a gigabit link.
async fn time(way: &str, url: &str, curl: impl Fn() -> Command, figures: &mut Figures) -> Result<[f64; 3]> {
    eprintln!("Requesting and downloading: {way}...");
    let ask = async |path: String, written: &str| {
        let mut curl = curl();
        curl.args(["-sS", "--fail", "--rate", "50/s", "-w", written, &format!("{url}/{path}")]);
        let output = curl.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?.wait_with_output().await?;
        let told = String::from_utf8(output.stderr)?;
        ensure!(output.status.success(), "curl failed: {told}");
        told.lines()
            .map(|line| line.parse::<f64>().context("curl gave no figure"))
            .collect::<Result<Vec<_>>>()
    };
    let seconds = ask(format!("small/[1-{REQUESTS}]"), "%{stderr}%{time_total}\n").await?;
    let ms = percentile_ms(&mut Vec::from_iter(seconds.into_iter().map(Duration::from_secs_f64)), 50);
    let mut speeds = ask("large/[1-3]".into(), "%{stderr}%{speed_download}\n").await?;
    speeds.sort_by(f64::total_cmp);
    let measured =
        [ms, speeds[1] / 1e6, ask("gigabit".into(), "%{stderr}%{speed_download}\n").await?[0] / 1e6];
    for (key, figure) in
        ["request_ms", "download_mb_per_s", "gigabit_download_mb_per_s"].into_iter().zip(measured)
    {
        figures.set(&format!("{way}_{key}"), figure);
    }
    Ok(measured)
}

/// Writes its own certificate to `ca`, and gives its address.
async fn serve(ca: &Path) -> Result<String> {
    let made = rcgen::generate_simple_self_signed(["localhost".into()])?;
    fs::write(ca, made.cert.pem())?;
    let config = ServerConfig::builder_with_provider(countersign_wire::tls::provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![made.cert.into()],
            PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()),
        )?;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let url = format!("https://localhost:{}", listener.local_addr()?.port());
    let chunk = Bytes::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(CHUNK_BYTES));
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            tcp.set_nodelay(true).ok();
            let (Ok(tls), chunk) = (acceptor.accept(tcp).await, chunk.clone()) else { continue };
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(&request, chunk.clone())))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(tls), service));
        }
    });
    Ok(url)
}

fn answer<B>(request: &Request<B>, chunk: Bytes) -> Response<Body> {
    if request.uri().path().starts_with("/small") {
        return Response::new(r#"{"state": "queued"}"#.into());
    }
    let (began, is_paced) = (Instant::now(), request.uri().path() == "/gigabit");
    let chunks = stream::iter(0..CHUNKS).then(move |number| {
        let chunk = chunk.clone();
        async move {
            if is_paced {
                tokio::time::sleep_until(began + GIGABIT_PAUSE * number).await;
            }
            Ok::<_, Infallible>(chunk)
        }
    });
    let mut response = Response::new(Body::from_stream(chunks));
    response.headers_mut().insert("content-length", (CHUNK_BYTES * CHUNKS as usize).into());
    response
}
