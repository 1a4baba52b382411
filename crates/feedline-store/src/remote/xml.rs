//! Picks single elements out of a store's XML responses.

/// The text that follows the first `<name>` tag.
fn after_tag<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1)
}

/// The unescaped content of the first element called `name`, or `None` if the response is cut or malformed.
pub(super) fn element(xml: &[u8], name: &str) -> Option<String> {
    let (content, _) = after_tag(str::from_utf8(xml).ok()?, name)?.split_once("</")?;
    quick_xml::escape::unescape(content).ok().map(Into::into)
}

/// The first line of the element called `name`, still escaped. It suits error documents, which may be cut.
pub(super) fn first_line<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    after_tag(xml, name)?.split(['<', '\n']).next()
}
