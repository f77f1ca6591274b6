//! Cells to arrays and back, against arrays that Arrow's own builders make.

use std::sync::Arc;

use cenote_arrow::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, FixedSizeListArray, Int32Array, Int64Array,
            ListArray, StringArray,
        },
        compute::nullif,
        datatypes::{DataType, Int32Type},
    },
    to_array, to_cells,
};
use cenote_format::{Cells, Column, DType, Tensor, Value};

#[test]
fn sliced_arrays_with_nulls_come_back_as_they_were() {
    let texts = StringArray::from(vec!["skipped", "", "hidden under a null", "é", "last"]);
    let hidden = BooleanArray::from(vec![false, false, true, false, false]);
    let arrays: [(Column, ArrayRef); 3] = [
        (Column::text("c"), Arc::new(texts)),
        (Column::scalar("c", DType::I64), Arc::new(Int64Array::from(vec![9, -1, 7, i64::MAX, 0]))),
        (Column::scalar("c", DType::Bool), Arc::new(BooleanArray::from(vec![true; 5]))),
    ];
    for (column, whole) in arrays {
        for array in [whole.slice(1, 3), nullif(&whole, &hidden).unwrap().slice(1, 3)] {
            let cells = to_cells(&array).unwrap();
            assert_eq!(cells.get(1).unwrap().is_null(), array.is_null(1));
            assert_eq!(&to_array(&cells, &column, array.data_type()).unwrap(), &array);
        }
    }
}

#[test]
fn numbers_with_no_null_are_not_copied() {
    let array = Int32Array::from_iter_values(0..1000);
    let column = Column::scalar("c", DType::I32);
    let back = to_array(&to_cells(&array).unwrap(), &column, &DataType::Int32).unwrap();
    assert_eq!(back.as_primitive::<Int32Type>().values().as_ptr(), array.values().as_ptr());
}

#[test]
fn vectors_are_lists_of_a_fixed_or_any_length() {
    let column = Column::tensor("c", DType::U8).with_shape([None]);
    let rows = [Some(vec![1u8, 2]), None, Some(vec![3, 4])];
    let cells: Cells = rows.iter().cloned().collect();
    let wide =
        || rows.iter().map(|row| row.as_ref().map(|row| row.iter().map(|&n| Some(n.into()))));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(wide());
    let fixed = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(wide(), 2);
    for expected in [Arc::new(lists) as ArrayRef, Arc::new(fixed)] {
        assert_eq!(&to_array(&cells, &column, expected.data_type()).unwrap(), &expected);
    }
}

#[test]
fn a_value_that_the_type_cannot_hold_is_refused() {
    let column = Column::tensor("c", DType::I64);
    let large = Cells::stacked(&Tensor::vector(vec![1i64 << 40])).unwrap();
    let vector = Cells::from(vec![Value::from(vec![1i64, 2, 3])]);
    let pairs = DataType::new_fixed_size_list(DataType::Int64, 2, true);
    for (cells, data_type) in
        [(&large, DataType::Int32), (&vector, DataType::Int64), (&vector, pairs)]
    {
        assert!(to_array(cells, &column, &data_type).is_err(), "{data_type}");
    }
}
