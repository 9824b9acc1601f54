//! Reads and writes messages on one connection, plain or TLS.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::{Request, Response, header};

pub(crate) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(crate) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
}

/// A response up to its body.
pub(crate) struct Head {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

impl Head {
    pub fn is_chunked(&self) -> bool {
        is_chunked(&self.headers)
    }
}

impl Connection {
    /// `wrap` may put TLS on the socket.
    pub fn new<S: Stream + 'static>(
        socket: TcpStream,
        wrap: impl FnOnce(TcpStream) -> S,
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(Box::new(wrap(socket.try_clone()?))), socket })
    }

    /// Waits up to `limit` for something to read. The peer's hanging up is an error.
    pub fn is_readable(&mut self, limit: Duration) -> io::Result<bool> {
        let usual = self.socket.read_timeout()?;
        self.socket.set_read_timeout(Some(limit))?;
        let outcome = match self.stream.fill_buf() {
            Ok([]) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(_) => Ok(true),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => Ok(false),
                _ => Err(error),
            },
        };
        self.socket.set_read_timeout(usual)?;
        outcome
    }

    pub fn read_request(&mut self) -> io::Result<Request> {
        let bytes = self.read_until_blank_line()?;
        let mut room = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut room);
        parsed.parse(&bytes).map_err(io::Error::other)?;
        let mut request = Request::new(parsed.method.unwrap_or_default(), parsed.path.unwrap_or_default());
        request.headers = owned(parsed.headers);
        request.body = self.read_framed(&request.headers)?.unwrap_or_default();
        Ok(request)
    }

    pub fn read_head(&mut self) -> io::Result<Head> {
        let bytes = self.read_until_blank_line()?;
        let mut room = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Response::new(&mut room);
        parsed.parse(&bytes).map_err(io::Error::other)?;
        Ok(Head { status: parsed.code.unwrap_or_default(), headers: owned(parsed.headers) })
    }

    pub fn read_body(&mut self, request: &Request, head: Head) -> io::Result<Response> {
        let mut body = Vec::new();
        if request.method != "HEAD" && !matches!(head.status, 204 | 304) {
            match self.read_framed(&head.headers)? {
                Some(framed) => body = framed,
                None => drop(self.stream.read_to_end(&mut body)?),
            }
        }
        Ok(Response { status: head.status, headers: head.headers, body })
    }

    /// The next piece of a chunked body. An empty one is its end.
    pub fn read_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        let size = usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        let mut chunk = self.read_exactly(size + 2)?;
        chunk.truncate(size);
        Ok(chunk)
    }

    pub fn write_request(&mut self, request: &Request) -> io::Result<()> {
        let first = format!("{} {} HTTP/1.1", request.method, request.target);
        self.write_message(&first, &request.headers, Some(&request.body))
    }

    pub fn write_response(&mut self, response: &Response) -> io::Result<()> {
        self.write_message(&format!("HTTP/1.1 {} ", response.status), &response.headers, Some(&response.body))
    }

    /// Begins a response whose body follows in chunks.
    pub fn write_head(&mut self, head: &Head) -> io::Result<()> {
        self.write_message(&format!("HTTP/1.1 {} ", head.status), &head.headers, None)
    }

    pub fn write_chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.write(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
    }

    fn write_message(
        &mut self,
        first: &str,
        headers: &[(String, String)],
        body: Option<&[u8]>,
    ) -> io::Result<()> {
        let mut head = format!("{first}\r\n");
        for (name, value) in headers {
            if !["content-length", "transfer-encoding"].contains(&&*name.to_ascii_lowercase()) {
                head += &format!("{name}: {value}\r\n");
            }
        }
        head += &match body {
            Some(body) => format!("Content-Length: {}\r\n\r\n", body.len()),
            None => "Transfer-Encoding: chunked\r\n\r\n".to_owned(),
        };
        self.write(&[head.as_bytes(), body.unwrap_or_default()].concat())
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }

    fn read_until_blank_line(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            if self.stream.read_until(b'\n', &mut bytes)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(bytes)
    }

    /// The body, or `None` if the headers do not say where it ends.
    fn read_framed(&mut self, headers: &[(String, String)]) -> io::Result<Option<Vec<u8>>> {
        if is_chunked(headers) {
            let mut body = Vec::new();
            loop {
                match self.read_chunk()? {
                    chunk if chunk.is_empty() => return Ok(Some(body)),
                    chunk => body.extend_from_slice(&chunk),
                }
            }
        }
        let Some(length) = header(headers, "content-length") else { return Ok(None) };
        self.read_exactly(length.parse().map_err(io::Error::other)?).map(Some)
    }

    fn read_exactly(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn is_chunked(headers: &[(String, String)]) -> bool {
    header(headers, "transfer-encoding").is_some_and(|value| value.eq_ignore_ascii_case("chunked"))
}

fn owned(headers: &[httparse::Header]) -> Vec<(String, String)> {
    let pair = |header: &httparse::Header| (header.name.into(), String::from_utf8_lossy(header.value).into());
    headers.iter().map(pair).collect()
}
