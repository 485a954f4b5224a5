//! A large file from a server that is far away and slow comes over several connections.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use nodeup_testbed::Content;
use nodeup_testbed::http::{Response, download};

use crate::server::{Server, answer};
use crate::{Client, body};

fn large() -> Arc<[u8]> {
    body().repeat(160).into()
}

/// The first connection crawls until another has come. `part` answers those by their number, from `of_parts`.
fn slow_server(body: &Arc<[u8]>, of_parts: Arc<[u8]>, part: fn(usize, Response) -> Response) -> Server {
    let (body, is_split) = (body.clone(), Arc::new(AtomicBool::new(false)));
    Server::start(move |request| {
        is_split.fetch_or(request.number > 0, Ordering::Relaxed);
        if request.number > 0 {
            let content = if request.number > 3 { &body } else { &of_parts };
            return part(request.number, download(&request.received, Content::Bytes(content.clone())));
        }
        let (body, is_split) = (body.clone(), is_split.clone());
        Response::raw(move |mut socket| {
            sleep(Duration::from_millis(100));
            _ = write!(socket, "HTTP/1.1 200 OK\r\nAccept-Ranges: bytes\r\nContent-Length: {}\r\n\r\n", body.len());
            for chunk in body.chunks(1 << 16) {
                sleep(Duration::from_millis(if is_split.load(Ordering::Relaxed) { 1 } else { 50 }));
                if socket.write_all(chunk).is_err() {
                    return;
                }
            }
        })
    })
}

#[tokio::test]
async fn the_parts_make_up_the_file_whatever_becomes_of_each() {
    let body = large();
    let behaviours: [fn(usize, Response) -> Response; 6] = [
        |_, part| part,
        |_, _| answer(403, ""),
        |_, _| answer(200, "the start of the file"),
        |number, part| if number == 3 { Response::hang_up() } else { part },
        |number, part| if number == 1 { Response::stall() } else { part },
        |number, part| if number == 2 { Response::stall() } else { part },
    ];
    for behaviour in behaviours {
        let server = slow_server(&body, body.clone(), behaviour);
        Client::new().assert_gets(&[&server.url], &body).await;
        let ranges = Vec::from_iter(server.seen().iter().map(|request| request.header("range").to_owned()));
        // The first connection was never given up too soon, so nothing had to be resumed.
        assert!(ranges.len() > 1 && !ranges[1..].iter().any(|range| range.ends_with('-')), "{ranges:?}");
    }
}

#[tokio::test]
async fn a_file_whose_parts_are_of_another_version_is_fetched_again_in_one_piece() {
    let body = large();
    let server = slow_server(&body, vec![0; body.len()].into(), |_, part| part);
    Client::new().assert_gets(&[&server.url], &body).await;
}
