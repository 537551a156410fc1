_Z5powerILi3EEvPd @ serve#2
_Z5halvePd @ serve#2
_Z5powerILi2EEvPd @ serve#2
