//! The `crawl` rule: that of `url`, with the query sorted and without the parameters that only track a
//! visitor.

use super::url;

/// The version of `url` that it builds on.
const URL_VERSION: u8 = 2;

/// What advertisers, mailers and analytics append to a link. A name that also selects content on some
/// sites, such as `ref`, `source` or `id`, must not be here. Saved filters depend on this list.
const TRACKING: &str = "utm_*,gclid,gclsrc,gad_source,gad_campaignid,gbraid,wbraid,dclid,srsltid,_ga,_gl,\
    fbclid,mibextid,igshid,igsh,msclkid,twclid,ttclid,li_fat_id,yclid,ysclid,_openstat,epik,sccid,rdt_cid,\
    mc_cid,mc_eid,_hsenc,_hsmi,__hstc,__hssc,__hsfp,hsctatracking,hsa_*,mkt_tok,vero_id,vero_conv,_kx,\
    oly_anon_id,oly_enc_id,ck_subscriber_id,ml_subscriber,ml_subscriber_hash,mtm_*,pk_campaign,pk_kwd,\
    pk_keyword,pk_source,pk_medium,pk_content,pk_cid,s_kwcid,ef_id,irclickid,_branch_match_id";

/// The key's one spelling, or the key itself if it is no URL.
pub(super) fn spelling<'a>(key: &'a [u8], dropped: &str, text: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(url) = url::parse(key, URL_VERSION) else { return key };
    url::write_to_query(&url, URL_VERSION, text);
    let mut query = Vec::new();
    url::write_escaped(
        &url.query().unwrap_or_default().replace('+', "%20"),
        URL_VERSION,
        &mut query,
    );
    // A value may run on into parameters after a `;` or a second `?`, or into the next column of a line.
    let has_space = key.trim_ascii().contains(&b' ');
    let hides_more = |value: &[u8]| {
        let mut rest = value.iter().skip_while(|byte| !b";?".contains(byte));
        rest.any(|&byte| byte == b'=') || has_space && value.windows(3).any(|bytes| bytes == b"%20")
    };
    let mut pairs: Vec<(&[u8], &[u8])> = (query.split(|&byte| byte == b'&'))
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len())))
        .filter(|(name, value)| {
            hides_more(value) || !is_listed(name, TRACKING) && !is_listed(name, dropped)
        })
        .collect();
    // The values of one name stay in their order, which may matter to the site.
    pairs.sort_by_key(|&(name, _)| name);
    for (index, (name, value)) in pairs.into_iter().enumerate() {
        text.push(if index == 0 { b'?' } else { b'&' });
        text.extend_from_slice(name);
        text.extend_from_slice(if value.is_empty() { b"=" } else { value });
    }
    url::write_route(&url, text);
    text
}

fn is_listed(name: &[u8], list: &str) -> bool {
    let mut patterns = list.as_bytes().split(|&byte| byte == b',');
    !list.is_empty()
        && patterns.any(|pattern| match pattern {
            [start @ .., b'*'] => {
                name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start))
            }
            _ => name.eq_ignore_ascii_case(pattern),
        })
}
