custom_imports = dict(imports=['mmda.registry'])
model = dict(
    type='mmda.LocalCounter',
    backbone=dict(
        type='mmpretrain.ResNet',
        depth=18,
        num_stages=1,
        strides=(1,),
        dilations=(1,),
        out_indices=(0,),
        base_channels=2,
        stem_channels=2,
    ),
    head=dict(type='mmda.DenseHead', in_channels=2, widths=(4,)),
    pretrained=None,
)
predict_pipeline = [
    dict(
        type='mmda.Steps',
        load=dict(type='mmda.LoadImage'),
        roi=dict(type='mmda.MaskRoi'),
        resize=dict(type='Resize', scale=(64, 64), backend='pillow', interpolation='bicubic'),
        stretch=dict(together=True, max_gain=4, type='mmda.StretchContrast'),
    ),
    dict(type='mmda.PackCount'),
]
