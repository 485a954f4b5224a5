use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Barrier};
use std::thread::sleep;
use std::time::Duration;

use nodeup_plan::Packing;
use nodeup_testbed::http::Response;
use nodeup_types::Sha256Digest;

use crate::server::{Server, answer, raw, reset};
use crate::{Client, SILENCE, assert_fails, body, read, workstation};

#[tokio::test]
async fn a_broken_transfer_resumes_where_it_broke() {
    let server = Server::start(|request| request.cut_at(&body(), request.offset + 150_000));
    Client::new().assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests(), [0, 150_000, 300_000]);
}

#[tokio::test]
async fn a_server_that_ignores_ranges_is_read_past_what_has_arrived() {
    let server = Server::start(|request| {
        let mut from_the_start = request.clone();
        from_the_start.offset = 0;
        from_the_start.cut_at(&body(), 250_000 * (request.number + 1))
    });
    Client::new().assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests(), [0, 250_000]);
}

/// A limit on the whole request would cut off a slow download (<https://github.com/kubernetes/kops/issues/10206>).
#[tokio::test]
async fn silence_times_out_but_a_trickle_does_not() {
    let stalling =
        Server::start(|request| request.cut_at_and_then(&body(), request.offset + 300_000, |_| sleep(SILENCE * 30)));
    let trickling = Server::start(|request| {
        request.cut_at_and_then(&body(), 0, |mut socket| {
            for chunk in body().chunks(20_000) {
                sleep(SILENCE / 10);
                _ = socket.write_all(chunk);
            }
        })
    });
    let (one, other, body) = (Client::new(), Client::retrying_for(Duration::ZERO), body());
    let urls = ([stalling.url.as_str()], [trickling.url.as_str()]);
    tokio::join!(one.assert_gets(&urls.0, &body), other.assert_gets(&urls.1, &body));
    assert_eq!((stalling.requests(), trickling.requests()), (vec![0, 300_000], vec![0]));
}

#[tokio::test]
async fn a_file_that_changes_between_two_parts_or_is_silently_truncated_is_fetched_again() {
    let changing = Server::start(|request| match request.number {
        0 => request.cut_at(&vec![0; body().len()], 1000),
        _ => request.whole(&body()),
    });
    Client::new().assert_gets(&[&changing.url], &body()).await;
    assert_eq!(changing.requests(), [0, 1000, 0]);

    let unmeasured =
        Server::start(|request| raw(200, "", &body()[..if request.number == 0 { 1000 } else { body().len() }], |_| {}));
    Client::new().assert_gets(&[&unmeasured.url], &body()).await;
}

#[tokio::test]
async fn sources_are_tried_in_order_and_a_bad_one_costs_one_try() {
    let closed = format!("http://{}/", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let (missing, wrong) = (Server::start(|_| answer(404, "")), Server::serving(b"wrong".to_vec()));
    let (busy, good, spare) = (Server::start(|_| answer(503, "")), Server::serving(body()), Server::serving(body()));
    Client::new().assert_gets(&[&closed, &missing.url, &wrong.url, &busy.url, &good.url, &spare.url], &body()).await;
    assert_eq!([missing, wrong, busy, good, spare].map(|server| server.requests().len()), [1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_transient_error_is_retried() {
    let server = Server::start(|request| match request.number {
        0 => Response::hang_up(),
        1 => answer(500, ""),
        2 => answer(429, "").header("Retry-After", "1"),
        3 => answer(302, "").header("Location", "/elsewhere"),
        _ => request.whole(&body()),
    });
    Client::new().assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests().len(), 5);
}

#[tokio::test]
async fn a_failure_names_each_url_without_its_secret_and_caches_nothing() {
    let (forbidden, wrong) = (Server::start(|_| answer(403, "")), Server::serving(b"wrong".to_vec()));
    let signed = format!("{}?signature=hunter2", forbidden.url.replace("//", "//user:hunter2@"));
    let client = Client::new();
    let error = client.get(&[&signed, &wrong.url], b"right", Packing::Plain).await.unwrap_err();
    for part in ["403", &wrong.url, &Sha256Digest::of("wrong").to_string(), &Sha256Digest::of("right").to_string()] {
        assert!(error.contains(part) && !error.contains("hunter2"), "{error}");
    }
    assert!(client.has_cached_nothing());
    assert_eq!((forbidden.requests().len(), wrong.requests().len()), (1, 1));
}

#[tokio::test]
async fn a_transfer_that_never_gets_further_ends_at_the_deadline() {
    let server = Server::start(|request| request.cut_at(&body(), 1000));
    let client = Client::retrying_for(Duration::from_millis(300));
    assert!(client.get(&[&server.url], &body(), Packing::Plain).await.unwrap_err().contains(&server.url));
    assert!(client.has_cached_nothing());
}

#[tokio::test]
async fn the_cache_goes_by_content_and_is_checked_before_use() {
    let (client, server) = (Client::new(), Server::serving(body()));
    client.assert_gets(&[&server.url], &body()).await;
    client.assert_gets(&[&format!("{}-renamed", server.url)], &body()).await;
    assert_eq!(server.requests().len(), 1);

    std::fs::write(client.cache.blob(Sha256Digest::of(body())), "damaged").unwrap();
    client.assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn a_document_past_its_limit_is_refused_without_reading_it_all() {
    let endless = Server::start(|_| {
        raw(200, "Content-Length: 1000000000000\r\n", b"", |mut socket| {
            (0..100).for_each(|_| _ = socket.write_all(&body()))
        })
    });
    let error = Client::new().fetcher.document(std::slice::from_ref(&endless.url), None, 1 << 20).await.unwrap_err();
    assert!(error.to_string().contains("limit of 1 MiB"), "{error}");
}

#[tokio::test]
async fn a_connection_reset_is_retried() {
    let server = Server::start(|request| match request.number {
        0 => Response::raw(reset),
        1 => request.cut_at_and_then(&body(), 1000, reset),
        _ => request.whole(&body()),
    });
    Client::new().assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_server_that_caps_its_parts_is_asked_for_the_rest() {
    let server = Server::start(|request| {
        let (start, end) = (request.offset, (request.offset + 150_000).min(400_000));
        raw(206, &format!("Content-Range: bytes {start}-{}/400000\r\n", end - 1), &body()[start..end], |_| {})
    });
    Client::new().assert_gets(&[&server.url], &body()).await;
    assert_eq!(server.requests(), [0, 150_000, 300_000]);
}

#[tokio::test]
async fn a_permanent_error_costs_one_request() {
    for status in [400, 401, 403, 404, 410, 501] {
        let server = Server::start(move |_| answer(status, ""));
        let error = read(&workstation(&[]), &server.url).await.unwrap_err();
        assert!(error.to_string().contains(&format!("{}: the server answered {status}", server.url)), "{error}");
        assert_eq!((server.requests().len(), error.is_not_found()), (1, status == 404));
    }
}

#[tokio::test]
async fn a_pause_that_would_pass_the_deadline_ends_the_tries() {
    for when in ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let server = Server::start(move |_| answer(429, "").header("Retry-After", when));
        assert_fails(&workstation(&[]), &server.url, &["429"]).await;
        assert_eq!(server.requests().len(), 1);
    }
}

/// At boot, the network may come up after the agent has started (<https://github.com/coreos/bugs/issues/1455>).
#[tokio::test]
async fn a_server_that_starts_late_is_waited_for() {
    // Bound but not listening, so that connections are refused and no other test gets the port.
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let url = format!("http://{}/config", socket.local_addr().unwrap().as_socket().unwrap());
    let late = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        socket.listen(8).unwrap();
        Server::on(socket.into(), |request| request.whole(b"config"))
    };
    let fetcher = workstation(&[]);
    assert_eq!(tokio::join!(read(&fetcher, &url), late).0.unwrap(), "config");
}

/// One slow download must not delay the others (<https://github.com/kubernetes/kops/issues/15961>).
#[tokio::test]
async fn downloads_run_at_once_and_a_filled_cache_needs_no_request() {
    let all_have_asked = Arc::new(Barrier::new(4));
    let server = Server::start(move |request| {
        all_have_asked.wait();
        request.whole(request.line.as_bytes())
    });
    let client = Client::new();
    let get = async |name| {
        client.assert_gets(&[&format!("{}/{name}", server.origin)], format!("GET /{name}").as_bytes()).await
    };
    for _ in 0..2 {
        tokio::join!(get("a"), get("b"), get("c"), get("d"), get("a"));
        assert_eq!(server.requests().len(), 4);
    }
}
