use posel_tests::{Rig, Step, Value, WebServer, assert_contains, json};

use super::{MANUAL, MANUAL_PDF, python, site};

fn extract(rig: &Rig, urls: &[String]) -> Vec<Value> {
    let result = rig.call("web_extract", json!({"urls": urls, "char_limit": 500_000}));
    result["results"].as_array().unwrap_or_else(|| panic!("{result}")).clone()
}

fn content(result: &Value) -> &str {
    result["content"].as_str().unwrap_or_else(|| panic!("{result}"))
}

#[test]
fn a_real_manual_is_read_as_a_page_and_as_a_pdf() {
    let (rig, server) = site();
    rig.config(json!({"web": {"timeout": 200}, "tool_output": {"max_bytes": 500_000}}));
    let page = server.page("/doc/manual.html", "text/html", std::fs::read(MANUAL).unwrap());
    let pdf = server.page("/manual", "application/octet-stream", std::fs::read(MANUAL_PDF).unwrap());
    let results = extract(&rig, &[page, pdf]);
    assert_contains(&results[0]["title"], "Libtasn1");
    for part in ["### asn1_parser2tree ()", "```\nint\nasn1_parser2tree (const char *file,", "| --- |"] {
        assert_contains(content(&results[0]), part);
    }
    assert_contains(content(&results[0]), &format!("]({})", server.url("/doc/libtasn1-libtasn1.html#asn1-array2tree")));
    assert_contains(content(&results[1]), "Abstract Syntax Notation One");
    assert_contains(content(&results[1]), "[page 20]");
}

#[test]
fn text_comes_in_its_declared_encoding() {
    let (rig, server) = site();
    let czech = b"P\xf8\xedli\x9a \x9elu\x9dou\xe8k\xfd k\xf9\xf2".as_slice();
    let meta = b"<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=windows-1250'>".as_slice();
    let urls = [
        server.page("/header", "text/html; charset=\"Windows-1250\"", [b"<meta charset=utf-8>", czech].concat()),
        server.page("/meta", "text/html", [meta, czech].concat()),
        server.page("/plain", "text/plain; charset=cp1250", czech),
        server.answer("/gzip", 200, "content-encoding: gzip", python("gzip.compress('Příliš žluťoučký kůň'.encode())")),
    ];
    extract(&rig, &urls).iter().for_each(|result| assert_eq!(content(result), "Příliš žluťoučký kůň"));
    assert_eq!(content(&extract(&rig, &[server.page("/undeclared", "text/html", b"caf\xe9 \x80")])[0]), "café €");
    let document = r#"{"id": 12345678901234567890123, "html": "<b>"}"#;
    assert_eq!(content(&extract(&rig, &[server.page("/json", "application/json", document)])[0]), document);
}

#[test]
fn a_bad_url_fails_alone() {
    let (rig, server) = site();
    rig.config(json!({"web": {"timeout": 8}}));
    // Its one page draws a form that draws itself.
    let endless = python(
        r#"(lambda o: b'%PDF-1.4\n' + b''.join(x.ljust(200) for x in o) + b'xref\n0 5\n0000000000 65535 f \n'
        + b''.join(b'%010d 00000 n \n' % (9 + 200 * i) for i in range(4)) + b'trailer<</Size 5/Root 1 0 R>>\nstartxref\n809\n%%EOF')([
        b'1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj', b'2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj',
        b'3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Contents 4 0 R/Resources<</XObject<</X 4 0 R>>>>>>endobj',
        b'4 0 obj<</Subtype/Form/Length 5>>stream\n/X Do\nendstream endobj'])"#,
    );
    let cases = [
        (server.answer("/missing", 404, "x: y", "gone"), "404"),
        (server.answer("/loop", 302, "location: /loop", ""), "redirects"),
        (server.answer("/file", 302, "location: ftp://127.0.0.1/", ""), "only http and https"),
        (server.answer("/huge", 200, "content-length: 999999999", ""), "32 MiB"),
        (server.answer("/bomb", 200, "content-encoding: gzip", python("gzip.compress(bytes(33 << 20))")), "32 MiB"),
        (server.page("/cut.pdf", "application/pdf", &std::fs::read(MANUAL_PDF).unwrap()[..9000]), "PDF cannot be read"),
        (server.page("/endless.pdf", "application/pdf", endless), "malformed"),
        (server.page("/binary", "application/zip", b"PK\0\0"), "application/zip"),
        (server.url("/silent"), "after 8 s"),
    ];
    let mut urls: Vec<_> = cases.iter().map(|(url, _)| url.clone()).collect();
    urls.push(server.page("/good", "text/html", "<p>fine"));
    let results = extract(&rig, &urls);
    cases.iter().zip(&results).for_each(|((_, cause), result)| assert_contains(&result["error"], cause));
    assert_eq!(content(&results[cases.len()]), "fine");
}

#[test]
fn long_pages_go_on_where_they_were_cut() {
    let (rig, server) = site();
    let page = |name| (0..3000).map(|number| format!("<p>{name} {number}")).collect::<String>();
    let urls = ["one", "two"].map(|name| server.page(&format!("/{name}"), "text/html", page(name)));
    let results = rig.agent([
        Step::call("web_extract", json!({"urls": urls})),
        Step::with(|request| {
            let result = request.last_result();
            Step::call(
                "read_output",
                json!({"handle": result["handle"], "offset": result["results"][1]["next_offset"]}),
            )
        }),
    ]);
    let shown = content(&results[0]["results"][1]).matches("two").count();
    assert!((1000..3000).contains(&shown));
    let next = content(&results[1]).lines().find(|line| line.contains("two")).unwrap();
    assert!(next.ends_with(&format!("|two {shown}")), "{next}");
    assert_eq!(server.visits().len(), 2);
}

#[test]
fn private_addresses_blocked_hosts_and_secrets_are_refused() {
    let (rig, server, other) = (Rig::new(), WebServer::start(), WebServer::start_at("127.0.0.2"));
    let url = server.page("/", "text/plain", "inside");
    let spellings =
        ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"].map(|host| url.replace("127.0.0.1", host));
    extract(&rig, &spellings).iter().for_each(|result| assert_contains(&result["error"], "allow_private_urls"));
    assert_contains(rig.call("vision_analyze", json!({"image_url": url, "question": "?"})), "allow_private_urls");

    rig.config(json!({"security": {"allow_private_urls": true, "website_blocklist": {"domains": ["localhost"]}}}));
    assert_contains(&extract(&rig, &spellings[1..2])[0]["error"], "website_blocklist");
    rig.write(rig.profile().join(".env"), "DB_PASSWORD=correct-horse-77");
    for secret in ["correct-horse-77", "%63orrect-horse-77"] {
        assert_contains(rig.call("web_extract", json!({"urls": [format!("{url}?q={secret}")]})), "may not be sent");
    }
    assert!(server.visits().is_empty());

    rig.config(json!({"security": {"allow_private_urls": "127.0.0.1/32"}}));
    let away = server.answer("/away", 302, &format!("location: {}", other.page("/", "text/plain", "other")), "");
    let results = extract(&rig, &[away, server.answer("/here", 301, "location: /", "")]);
    assert_contains(&results[0]["error"], "127.0.0.2 is not a public address");
    assert_eq!((content(&results[1]), &results[1]["final_url"]), ("inside", &json!(url)));
    assert!(other.visits().is_empty());
}

#[test]
fn a_page_that_only_leads_elsewhere_is_followed() {
    let (rig, server) = site();
    let refresh =
        |path, content| server.page(path, "text/html", format!("<meta http-equiv=Refresh content=\"{content}\">stay"));
    let new = server.page("/New", "text/plain", "arrived");
    let urls = [
        refresh("/old", "0; URL='New'"),
        refresh("/idle", "600;url=/New"),
        refresh("/a", "0;/b"),
        refresh("/b", "0;/a"),
    ];
    let results = extract(&rig, &urls);
    assert_eq!((content(&results[0]), &results[0]["final_url"]), ("arrived", &json!(new)));
    assert_eq!(content(&results[1]), "stay");
    assert_contains(&results[2]["error"], "redirects");
}

#[test]
fn a_secret_is_masked_in_a_table_too() {
    let (rig, server) = site();
    rig.write(rig.profile().join(".env"), "DB_PASSWORD='correct|horse&77'");
    let url = server.page("/", "text/html", "<table><tr><td>db<td>correct|horse&amp;77</table>");
    assert_contains(content(&extract(&rig, &[url])[0]), "| db | ***DB_PASSWORD*** |");
}

#[test]
fn a_rule_holds_for_each_url_however_it_is_spelled() {
    let (rig, server) = site();
    let (open, closed) = (server.page("/open", "text/plain", "open"), server.page("/admin/a", "text/plain", "closed"));
    rig.config(json!({"approvals": {"deny": [server.url("/admin/*")]}}));
    let roundabout = closed.replace("//", "//me@").replace("/admin", "/open/../admin");
    for (tool, arguments) in [
        ("web_extract", json!({"urls": [open, closed]})),
        ("vision_analyze", json!({"image_url": roundabout, "question": "?"})),
        ("browser_navigate", json!({"url": closed})),
    ] {
        assert_contains(&rig.call(tool, arguments)["error"], "by the rule");
    }
    assert!(server.visits().is_empty());
}
