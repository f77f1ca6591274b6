//! `ALTER TABLE`, whose types are Cenote's and so beyond sqlparser.

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Kind, suggest};
use sqlparser::{
    ast::Ident,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::Token,
};

/// One change of the schema.
#[derive(Clone)]
pub(crate) enum Alteration {
    Add { column: Column, if_missing: bool },
    Drop { name: Ident, if_present: bool },
    Rename { from: Ident, to: Ident },
}

/// Parses what follows `ALTER TABLE name`.
pub(super) fn alteration(parser: &mut Parser) -> Result<Alteration, ParserError> {
    let verb = parser.expect_one_of_keywords(&[Keyword::ADD, Keyword::DROP, Keyword::RENAME])?;
    let _ = parser.parse_keyword(Keyword::COLUMN);
    Ok(match verb {
        Keyword::ADD => {
            let if_missing = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
            let name = parser.parse_identifier()?.value;
            Alteration::Add { column: column_type(parser)?.with_name(name), if_missing }
        }
        Keyword::DROP => {
            let if_present = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
            Alteration::Drop { name: parser.parse_identifier()?, if_present }
        }
        _ => {
            let from = parser.parse_identifier()?;
            parser.expect_keyword_is(Keyword::TO)?;
            Alteration::Rename { from, to: parser.parse_identifier()? }
        }
    })
}

/// A type's name, then class names or a length in parentheses, then axes as in `[?, 4]`.
fn column_type(parser: &mut Parser) -> Result<Column, ParserError> {
    let name = parser.parse_identifier()?;
    let word = name.value.to_lowercase();
    let Some((_, mut column)) = types().into_iter().find(|(name, _)| *name == word) else {
        let hint = suggest(&word, types().iter().map(|(name, _)| *name));
        return Err(ParserError::ParserError(format!(
            "no type {:?}{hint}{}",
            name.value, name.span.start
        )));
    };
    if word == "double" {
        let _ = parser.parse_keyword(Keyword::PRECISION);
    }
    if matches!(column.kind(), Kind::Label | Kind::Mask | Kind::Embedding)
        && parser.consume_token(&Token::LParen)
    {
        column = if column.kind() == Kind::Embedding {
            column.with_shape([Some(parser.parse_literal_uint()? as usize)])
        } else {
            let names = parser.parse_comma_separated(Parser::parse_literal_string)?;
            column.with_classes(names.into_iter().collect())
        };
        parser.expect_token(&Token::RParen)?;
    }
    if parser.consume_token(&Token::LBracket) {
        let axis = |parser: &mut Parser| match parser.consume_token(&Token::Placeholder("?".into()))
        {
            true => Ok(None),
            false => Ok(Some(parser.parse_literal_uint()? as usize)),
        };
        let axes = parser.parse_comma_separated0(axis, Token::RBracket)?;
        parser.expect_token(&Token::RBracket)?;
        column = column.with_shape(if axes.is_empty() { vec![None] } else { axes });
    }
    Ok(column)
}

fn types() -> Vec<(&'static str, Column)> {
    use DType::{Bool, F32, F64, I8, I16, I32, I64};
    let sql_numbers = [
        ("boolean", Bool),
        ("tinyint", I8),
        ("smallint", I16),
        ("int", I32),
        ("integer", I32),
        ("bigint", I64),
        ("real", F32),
        ("float", F32),
        ("double", F64),
    ];
    let numbers = DType::ALL.iter().map(|&dtype| (dtype.name(), dtype)).chain(sql_numbers);
    let boxes = Kind::Boxes { format: BoxFormat::Ltwh, unit: BoxUnit::Pixels };
    let kinds = [
        Kind::Text,
        Kind::Json,
        Kind::Bytes,
        Kind::Timestamp,
        Kind::Label,
        Kind::Embedding,
        Kind::Image,
        Kind::Mask,
        Kind::InstanceMasks,
        boxes,
        Kind::Boxes3d,
        Kind::Polygons,
        Kind::Keypoints,
        Kind::Points,
    ];
    let sql_kinds = [("varchar", Kind::Text), ("string", Kind::Text), ("blob", Kind::Bytes)];
    let kinds = kinds.into_iter().map(|kind| (kind.name(), kind)).chain(sql_kinds);
    numbers
        .map(|(name, dtype)| (name, Column::scalar("", dtype)))
        .chain(kinds.map(|(name, kind)| (name, Column::new("", kind))))
        .collect()
}
